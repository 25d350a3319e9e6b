"""Reading a PostgreSQL database. The server writes each row as JSON, so that every type has one form."""

import json
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg.postgres import types

from readproof.journal.snapshot import Row, Table
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.base import CONNECT_SECONDS, LOCK_SECONDS, READ_SECONDS, plain_value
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
# Any other default, such as the current time, is not the same for every row.
_CONSTANT = re.compile(r"""(\(?-?[\d.]+\)?|'([^']|'')*'|true|false|ARRAY\[\])(::[\w ."]+(\([\d,]+\))?[\w ]*(\[\])*)*""")
_BYTES, _MONEY, _BOOLEAN, _SEARCH_INDEX = types["bytea"], types["money"], types["bool"], types["tsvector"]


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


def read_tables(address: Address, includes: Callable[[str], bool]) -> dict[str, Table]:
    tables, collector = {}, RowCollector()
    with _snapshot(address) as db:
        for name, source, key, declared, references in db.execute(_TABLES).fetchall():
            if not includes(name):
                continue
            columns = [column for entry in declared or () if (column := _Column(*entry)).type != _SEARCH_INDEX.oid]
            try:
                with _rows(db, source, columns) as read:
                    rows = collector.collect(name, read)
                tables[name] = Table(rows, tuple(key or ()), _defaults(db, columns, rows), references or {})
            except psycopg.Error as error:
                raise table_failure(name, cause_of(error)) from None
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


def _rows(db: Connection, source: str, columns: Sequence[_Column]) -> closing[Generator[Row, None, None]]:
    """They arrive one by one, so that a table which is too large is never held whole."""
    casts = {_MONEY.oid: "::numeric", _MONEY.array_oid: "::numeric[]"}
    selected = ", ".join(f"{quoted(c.name)}{casts.get(c.type, '')} AS {quoted(c.name)}" for c in columns)
    binary = [column.name for column in columns if column.type in (_BYTES.oid, _BYTES.array_oid)]
    statement = f"SELECT to_json(one.*)::text FROM (SELECT {selected} FROM {source}) AS one"

    def rows() -> Generator[Row, None, None]:
        with closing(db.cursor().stream(statement.encode())) as stream:  # type: ignore[type-var]
            for (text,) in stream:
                row = json.loads(text, parse_float=plain_number, parse_int=plain_number)
                yield row | {name: _from_hex(row[name]) for name in binary}

    return closing(rows())


def _from_hex(value: Any) -> object:
    if isinstance(value, list):
        return list(map(_from_hex, value))
    return value and plain_value(bytes.fromhex(value.removeprefix("\\x")))


def _defaults(db: Connection, columns: Sequence[_Column], rows: list[Row]) -> Row:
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
