"""Reading a PostgreSQL database. The server writes each row as JSON, so that every type has one form."""

import hashlib
import json
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import psycopg
from psycopg.postgres import types

from readproof.common.digests import canonical
from readproof.journal.snapshot import Row, Table
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.base import CONNECT_SECONDS, LOCK_SECONDS, READ_SECONDS, plain_value
from readproof.scorer.stores.large.inherited import Inherited
from readproof.scorer.stores.large.parts import LARGE_READ_SECONDS, Part, PartReader
from readproof.scorer.stores.sql import (
    RowCollector,
    may_default_to_null,
    plain_number,
    query_failure,
    query_table,
    table_failure,
)

Connection = psycopg.Connection[tuple[Any, ...]]

# All local to the transaction, so that nothing stays on a connection that a pooler shares with the app.
# With `row_security` off, a policy that would hide rows is an error instead.
SETTINGS = f"""
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'iso_8601';
    SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 3; SET LOCAL lc_monetary = 'C';
    SET LOCAL row_security = off; SET LOCAL lock_timeout = '{LOCK_SECONDS}s'
"""
BEGIN_SNAPSHOT = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {SETTINGS}"
IS_USERS_SCHEMA = "n.nspname != 'information_schema' AND n.nspname !~ '^pg_'"
_NAME = "CASE n.nspname WHEN 'public' THEN '' ELSE n.nspname || '.' END || c.relname"
# A partitioned table is read whole. A table that others inherit from is read without them, and lends them its key.
_TABLES = f"""
    SELECT {_NAME},
        CASE c.relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || format('%I.%I', n.nspname, c.relname),
        (
            WITH RECURSIVE family (id, depth) AS (
                SELECT c.oid, 0 UNION SELECT inhparent, depth + 1 FROM pg_inherits JOIN family ON inhrelid = id
            )
            SELECT ARRAY(
                SELECT attname::text FROM pg_attribute WHERE attrelid = id AND attnum = ANY (conkey)
                ORDER BY array_position(conkey, attnum)
            )
            FROM family JOIN pg_constraint ON conrelid = id AND contype = 'p' ORDER BY depth, id LIMIT 1
        ),
        (
            SELECT json_agg(json_build_array(
                attname, coalesce(nullif(t.typbasetype, 0), t.oid)::bigint, format_type(atttypid, atttypmod),
                attnotnull, coalesce(pg_get_expr(adbin, adrelid), t.typdefault)
            ) ORDER BY attnum)
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        ),
        (
            -- A column's own foreign key comes last, so that it wins over one of several columns.
            SELECT json_object_agg(attname, other ORDER BY cardinality(conkey) DESC, conname)
            FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey),
            LATERAL (
                SELECT {_NAME} FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                WHERE c.oid = coalesce(pg_partition_root(confrelid)::oid, confrelid)
            ) AS referred (other)
            WHERE conrelid = c.oid AND contype = 'f'
        )
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND {IS_USERS_SCHEMA} ORDER BY 1
"""
# The pages of a table, or of its largest partition. Null if its rows cannot be selected by their pages, as before
# PostgreSQL 14, or with the right to only some columns.
_PAGES = """
    SELECT CASE WHEN bool_and(coalesce(amname = 'heap', false)) AND has_table_privilege(%(table)s::regclass, 'SELECT')
            AND current_setting('server_version_num')::int >= 140000
        THEN max(pg_relation_size(c.oid)) / current_setting('block_size')::int END
    FROM pg_class c LEFT JOIN pg_am ON pg_am.oid = relam
    WHERE relkind != 'p' AND c.oid = ANY (%(table)s::regclass || ARRAY(SELECT relid FROM pg_partition_tree(%(table)s)))
"""
_DIGESTS = """
    SELECT part.number, (SELECT {aggregate} FROM {source} AS one WHERE one.ctid >= part.low AND one.ctid < part.high)
    FROM unnest('{{{lows}}}'::tid[], '{{{highs}}}'::tid[]) WITH ORDINALITY AS part (low, high, number)
"""
_PAGES_PER_PART = 8
_LAST_PAGE = 2**32 - 1
# The digest of some of a template's rows, by that of their places, which the server finds in a fifth of the time.
_INHERITED_DIGESTS: dict[bytes, bytes | None] = {}
_MOST_REMEMBERED = 100_000
# The bytes of these alone decide how they are read. Any other value, such as a composite, is digested as its JSON.
_PLAIN_NAMES = "bool int2 int4 int8 float4 float8 numeric text varchar bpchar bytea uuid json jsonb"
_PLAIN_TYPES = {types[name].oid for name in f"{_PLAIN_NAMES} date time timestamp timestamptz interval".split()}
# Any other default, such as the current time, is not the same for every row.
_CONSTANT = re.compile(r"""(\(?-?[\d.]+\)?|'([^']|'')*'|true|false|ARRAY\[\])(::[\w ."]+(\([\d,]+\))?[\w ]*(\[\])*)*""")
_BYTES, _MONEY, _BOOLEAN, _SEARCH_INDEX = types["bytea"], types["money"], types["bool"], types["tsvector"]
_decode = json.JSONDecoder(parse_float=plain_number, parse_int=plain_number).decode


class _Column(NamedTuple):
    """A column as the schema declares it. `type` is the id of its type, or of the type under its domain."""

    name: str
    type: int
    declared: str = ""
    not_null: bool = False
    default: str | None = None


@contextmanager
def connected(address: Address) -> Iterator[Connection]:
    """A connection in autocommit mode. Its errors become `ValueError`."""
    given = {"host": address.host, "port": address.port, "user": address.user, "password": address.password}
    options: dict[str, Any] = {key: value for key, value in (given | {"dbname": address.name}).items() if value}
    options |= {"connect_timeout": CONNECT_SECONDS} | address.options | {"client_encoding": "UTF8"}
    try:
        conninfo = psycopg.conninfo.make_conninfo(**options)
        with closing(psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)) as db:
            yield db
    except psycopg.Error as error:
        raise ValueError(cause_of(error)) from None


def cause_of(error: psycopg.Error) -> str:
    return " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())


def read_tables(address: Address, includes: Callable[[str], bool], collector: RowCollector) -> dict[str, Table]:
    tables = {}
    with _snapshot(address) as db:
        for table in _tables(db, includes):
            with closing(table.rows()) as rows:
                tables[table.name] = table.holding(collector.collect(table.name, rows))
    return tables


def read_parts(address: Address, includes: Callable[[str], bool], reader: PartReader) -> dict[str, Table]:
    with _snapshot(address) as db, ExitStack() as unfinished:
        # A plan that scans the whole table for each part would take hours, and compiling one gains nothing.
        db.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        db.execute(f"SET LOCAL statement_timeout = '{LARGE_READ_SECONDS}s'")

        def rows_of(table: _Table, where: str) -> Iterator[Row]:
            # The connection is busy until the rows before have been read or given up.
            unfinished.close()
            return unfinished.enter_context(closing(table.rows(where)))

        tables = _tables(db, includes)
        rows = reader.read(
            {one.name: [Part(mark, partial(rows_of, one, where)) for mark, where in one.parts()] for one in tables}
        )
        return {table.name: table.holding(rows[table.name]) for table in tables}


@dataclass(frozen=True)
class _Table:
    """One table, in an open transaction. `source` names it in a query."""

    db: Connection
    name: str
    source: str
    key: tuple[str, ...]
    columns: list[_Column]
    references: dict[str, str]

    def holding(self, rows: Sequence[Row]) -> Table:
        with self._naming_errors():
            return Table(rows, self.key, _defaults(self.db, self.columns, rows), self.references)

    def rows(self, where: str = "") -> Generator[Row, None, None]:
        with self._naming_errors(), _rows(self.db, f"{self.source} {where}", self.columns) as rows:
            yield from rows

    def parts(self) -> list[tuple[bytes | None, str]]:
        """The fingerprint of each range of its pages, which the server computes, and the clause that selects it."""
        with self._naming_errors():
            ((pages,),) = self.db.execute(_PAGES, {"table": self._relation})
            if pages is None:
                return [(None, "")]
            # The last part has no end, so that no row is left out even if the table has grown.
            ranges = list(starmap(range, pairwise((*range(0, max(pages, 1), _PAGES_PER_PART), _LAST_PAGE))))
            digests = self._recall_digests(ranges) or self._digest_values(ranges)
            schema = hashlib.sha256(canonical([(column.name, column.type) for column in self.columns])).digest()
            return [
                (schema + digest, f"WHERE ctid >= '({part.start},0)' AND ctid < '({part.stop},0)'")
                for part in ranges
                if (digest := digests[part])
            ]

    def _recall_digests(self, ranges: list[range]) -> dict[range, bytes | None] | None:
        """What `_digest_values` gives, reading only those that are new. None unless the table is its template's."""
        if len(ranges) == 1 or not (table := Inherited.of(self.db, self._relation)):
            return None
        keys = {part: table.identity + found for part, found in self._digest(table.places, ranges).items() if found}
        known = {part: digest for part, key in keys.items() if (digest := _INHERITED_DIGESTS.get(key))}
        digests = self._digest_values([part for part in ranges if part not in known]) | known
        # Only the scan took the lock that keeps others from rewriting the table.
        if Inherited.of(self.db, self._relation) != table:
            return None
        if len(_INHERITED_DIGESTS) >= _MOST_REMEMBERED:
            _INHERITED_DIGESTS.clear()
        _INHERITED_DIGESTS.update((key, digests[part]) for part, key in keys.items())
        return digests

    def _digest_values(self, ranges: list[range]) -> dict[range, bytes | None]:
        values = (quoted(c.name) if c.type in _PLAIN_TYPES else f"to_json({_selected(c)})" for c in self.columns)
        return self._digest(f"sha256(string_agg(record_send(ROW({', '.join(values)})), ''))", ranges)

    def _digest(self, aggregate: str, ranges: list[range]) -> dict[range, bytes | None]:
        """Its value over the rows of each range of pages."""
        lows = ",".join(f'"({part.start},0)"' for part in ranges)
        highs = ",".join(f'"({part.stop},0)"' for part in ranges)
        statement = _DIGESTS.format(aggregate=aggregate, source=self.source, lows=lows, highs=highs)
        return {ranges[number - 1]: digest for number, digest in self.db.execute(statement.encode()).fetchall()}

    @property
    def _relation(self) -> str:
        return self.source.removeprefix("ONLY ")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise table_failure(self.name, cause_of(error)) from None


def _tables(db: Connection, includes: Callable[[str], bool]) -> list[_Table]:
    tables = []
    for name, source, key, declared, references in db.execute(_TABLES).fetchall():
        if includes(name):
            columns = [column for entry in declared or () if (column := _Column(*entry)).type != _SEARCH_INDEX.oid]
            tables.append(_Table(db, name, source, tuple(key or ()), columns, references or {}))
    return tables


def read_query(address: Address, query: str) -> Table:
    # The line ends keep a comment at the query's end from taking the bracket with it.
    source = f"(\n{query}\n) AS query"
    with _snapshot(address) as db:
        try:
            # With `binary`, the server takes only one statement, so none can end the read-only transaction.
            described = db.execute(f"SELECT * FROM {source} LIMIT 0".encode(), binary=True).description or ()
            columns = [_Column(column.name, column.type_code) for column in described]
            with _rows(db, source, columns) as rows:
                return query_table([column.name for column in columns], rows)
        except psycopg.Error as error:
            raise query_failure(cause_of(error)) from None


@contextmanager
def _snapshot(address: Address) -> Iterator[Connection]:
    with connected(address) as db:
        db.execute(f"{BEGIN_SNAPSHOT}; SET LOCAL statement_timeout = '{READ_SECONDS}s'")
        yield db


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _selected(column: _Column) -> str:
    return quoted(column.name) + {_MONEY.oid: "::numeric", _MONEY.array_oid: "::numeric[]"}.get(column.type, "")


def _rows(db: Connection, source: str, columns: Sequence[_Column]) -> closing[Generator[Row, None, None]]:
    """They arrive one by one, so that a table which is too large is never held whole."""
    selected = ", ".join(f"{_selected(column)} AS {quoted(column.name)}" for column in columns)
    binary = [column.name for column in columns if column.type in (_BYTES.oid, _BYTES.array_oid)]
    statement = f"SELECT to_json(one.*)::text FROM (SELECT {selected} FROM {source}) AS one"

    def rows() -> Generator[Row, None, None]:
        with closing(db.cursor().stream(statement.encode())) as stream:  # type: ignore[type-var]
            for (text,) in stream:
                row = _decode(text)
                yield row | {name: _from_hex(row[name]) for name in binary}

    return closing(rows())


def _from_hex(value: Any) -> object:
    if isinstance(value, list):
        return list(map(_from_hex, value))
    return value and plain_value(bytes.fromhex(value.removeprefix("\\x")))


def _defaults(db: Connection, columns: Sequence[_Column], rows: Sequence[Row]) -> Row:
    defaults: Row = {
        column.name: None
        for column in columns
        if (column.default or "NULL").startswith("NULL")
        and not column.not_null
        and may_default_to_null(rows, column.name, is_boolean=column.type == _BOOLEAN.oid)
    }
    if constant := [column for column in columns if _CONSTANT.fullmatch(column.default or "")]:
        values = ", ".join(f"({column.default})::{column.declared} AS {quoted(column.name)}" for column in constant)
        with _rows(db, f"(SELECT {values}) AS defaults", constant) as read:
            (row,) = read
        defaults |= row
    return defaults
