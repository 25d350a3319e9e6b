"""Reading a MySQL or MariaDB database."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import pymysql
from pymysql.connections import Connection
from pymysql.constants import FIELD_TYPE
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from readproof.common.errors import nearest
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

BEGIN_SNAPSHOT = (
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT",
)
_SETTINGS = f"SET time_zone = '+00:00', lock_wait_timeout = {LOCK_SECONDS}, group_concat_max_len = {1 << 30}"
_NO_DECODERS: dict[Any, Any] = encoders
_SYSTEM_SCHEMAS = "('mysql', 'sys', 'information_schema', 'performance_schema')"
# A URL's options, in lower case and without dashes and underscores, with PyMySQL's names for them.
_OPTIONS = {"socket": "unix_socket", "unixsocket": "unix_socket", "socketpath": "unix_socket", "sslmode": "ssl-mode"}
_OPTIONS |= {"sslca": "ssl_ca", "sslcert": "ssl_cert", "sslkey": "ssl_key"}
_SSL_MODES: dict[str, dict[str, Any]] = {
    "DISABLED": {"ssl_disabled": True},
    "PREFERRED": {},
    "REQUIRED": {"ssl": {"verify_mode": False}},
    "VERIFY_CA": {"ssl_verify_cert": True},
    "VERIFY_IDENTITY": {"ssl_verify_cert": True, "ssl_verify_identity": True},
}
# Any other default, such as the current time, is not the same for every row.
_CONSTANT = re.compile(r"-?[\d.]+(e[+-]?\d+)?|'([^'\\]|''|\\.)*'|x'[\da-f]*'", re.S)
_TEXT_EXPRESSION = re.compile(r"_\w+\\'([^'\\]*)\\'")
_BITS = re.compile(r"b'([01]+)'")
# InnoDB's number for a row in a full-text index, which it makes itself unless the table declares it.
_SEARCH_INDEX = "FTS_DOC_ID"


class Column(NamedTuple):
    """A column as the schema declares it."""

    name: str
    type: str
    nullable: str
    default: str | None
    extra: str


class Declared(NamedTuple):
    """A table as the schema declares it. `source` is its name in SQL."""

    name: str
    source: str
    columns: list[Column]
    key: tuple[str, ...]


def _moment(text: str) -> str:
    whole, _, fraction = text.replace(" ", "T").partition(".")
    return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")


_FORMS: dict[int, Callable[[Any], object]] = {
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.YEAR), int),
    **dict.fromkeys((FIELD_TYPE.LONGLONG, FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL), plain_number),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), plain_number),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIME), _moment),
    FIELD_TYPE.TIMESTAMP: lambda text: f"{_moment(text)}+00:00",
    FIELD_TYPE.BIT: int.from_bytes,
    FIELD_TYPE.JSON: lambda text: json.loads(text, parse_float=plain_number, parse_int=plain_number),
}
# By their names in a schema, the types whose defaults are not spelt as their values are read.
_TYPES = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "year"), FIELD_TYPE.DECIMAL),
    **dict.fromkeys(("decimal", "float", "double"), FIELD_TYPE.DECIMAL),
    "datetime": FIELD_TYPE.DATETIME,
    "time": FIELD_TYPE.TIME,
    "timestamp": FIELD_TYPE.TIMESTAMP,
    "json": FIELD_TYPE.JSON,
}


@contextmanager
def connected(address: Address) -> Iterator[Connection]:
    """A connection in autocommit mode, which gives each value as text or bytes. Its errors become `ValueError`."""
    try:
        db = pymysql.connect(
            host=address.host or "localhost",
            port=address.port or 3306,
            user=address.user or None,
            password=address.password.encode(),
            database=address.name or None,
            conv=_NO_DECODERS,
            autocommit=True,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
            init_command=_SETTINGS,
            **_options(address),
        )
        with closing(db):
            yield db
    except pymysql.MySQLError as error:
        raise ValueError(cause_of(error)) from None


def _options(address: Address) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for written, value in address.options.items():
        if (name := _OPTIONS.get(re.sub("[-_]", "", written.lower()))) is None:
            known = sorted(set(_OPTIONS.values()))
            raise ValueError(f"unknown option {written!r}{nearest(written, known) or '; it takes ' + ', '.join(known)}")
        options[name] = value
    if (mode := options.pop("ssl-mode", "PREFERRED").upper()) not in _SSL_MODES:
        raise ValueError(f"ssl-mode must be one of {', '.join(_SSL_MODES)}")
    if mode == "VERIFY_IDENTITY" and "ssl_ca" not in options:
        # PyMySQL would then leave the host's name unchecked.
        raise ValueError("ssl-mode=VERIFY_IDENTITY needs ssl_ca, the file of the authority's certificate")
    return options | _SSL_MODES[mode]


def cause_of(error: pymysql.MySQLError) -> str:
    return " ".join(str(error.args[-1] if error.args else error).split())


def run(db: Connection, *statements: str) -> Sequence[tuple[Any, ...]]:
    """Returns the rows of the last one."""
    with db.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchall()


def quoted(*names: str) -> str:
    return ".".join("`{}`".format(name.replace("`", "``")) for name in names)


def in_scope(address: Address, column: str) -> str:
    """The condition on a schema's name: the database that the URL names, or else all but the server's own."""
    return f"{column} = DATABASE()" if address.name else f"{column} NOT IN {_SYSTEM_SCHEMAS}"


def declared_tables(db: Connection, address: Address) -> Iterator[Declared]:
    select, where = "SELECT table_schema, table_name", f"WHERE {in_scope(address, 'table_schema')}"
    columns, keys = defaultdict(list), defaultdict(list)
    facts = "column_name, column_type, is_nullable, column_default, extra"
    for row in run(db, f"{select}, {facts} FROM information_schema.columns {where} ORDER BY ordinal_position"):
        # Some versions of MySQL send these texts as bytes.
        columns[row[:2]].append(Column(*(item.decode() if isinstance(item, bytes) else item for item in row[2:])))
    primary = "AND index_name = 'PRIMARY' ORDER BY seq_in_index"
    for row in run(db, f"{select}, column_name FROM information_schema.statistics {where} {primary}"):
        keys[row[:2]].append(row[2])
    stored = "AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
    for table in sorted(run(db, f"{select} FROM information_schema.tables {where} {stored}")):
        # A table that keeps its history has the end of a row's life in its key, but not among its columns.
        key = tuple(name for name in keys[table] if any(column.name == name for column in columns[table]))
        yield Declared(table[1] if address.name else ".".join(table), quoted(*table), columns[table], key)


def read_tables(address: Address, includes: Callable[[str], bool], collector: RowCollector) -> dict[str, Table]:
    tables = {}
    with connected(address) as db:
        is_mariadb = "MariaDB" in run(db, *BEGIN_SNAPSHOT, "SELECT VERSION()")[0][0]
        references = _references(db, address)
        for table in declared_tables(db, address):
            if not includes(table.name):
                continue
            columns = [column for column in table.columns if column.name != _SEARCH_INDEX or column.name in table.key]
            try:
                _, read = _select(db, f"SELECT {', '.join(quoted(c.name) for c in columns)} FROM {table.source}")
                rows = collector.collect(table.name, read)
                defaults = dict(_defaults(db, table.source, columns, rows, is_mariadb=is_mariadb))
                tables[table.name] = Table(rows, table.key, defaults, references[table.source])
            except pymysql.MySQLError as error:
                raise table_failure(table.name, cause_of(error)) from None
    return tables


def _references(db: Connection, address: Address) -> defaultdict[str, dict[str, str]]:
    """For each table's `source`, the table that each column of a foreign key leads to."""
    keys = defaultdict(list)
    for schema, table, name, column, *other in run(
        db,
        "SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name "
        f"FROM information_schema.key_column_usage WHERE {in_scope(address, 'table_schema')} "
        f"AND {in_scope(address, 'referenced_table_schema')} ORDER BY constraint_name",
    ):
        keys[quoted(schema, table), name].append((column, other[1] if address.name else ".".join(other)))
    references = defaultdict[str, dict[str, str]](dict)
    # A column's own foreign key comes last, so that it wins over one of several columns.
    for (source, _), columns in sorted(keys.items(), key=lambda item: -len(item[1])):
        references[source].update(columns)
    return references


def read_query(address: Address, query: str) -> Table:
    with connected(address) as db:
        run(db, *BEGIN_SNAPSHOT)
        try:
            # As a derived table, it can be nothing but a SELECT.
            return query_table(*_select(db, f"SELECT * FROM (\n{query}\n) AS `query`"))
        except pymysql.MySQLError as error:
            raise query_failure(cause_of(error)) from None


class _Stream(SSCursor):
    """A cursor whose rows arrive one by one, so that a table which is too large is never held whole."""

    def __del__(self) -> None:
        """PyMySQL would read all the rows that are left, even from a connection that has been closed."""
        if result := self._result:  # type: ignore[attr-defined]
            result.unbuffered_active = False


def stream(db: Connection, statement: str) -> SSCursor:
    cursor = _Stream(db)
    cursor.execute(statement)
    return cursor


def _select(db: Connection, statement: str) -> tuple[list[str], Iterator[Row]]:
    cursor = stream(db, statement)
    forms = [(name, _FORMS.get(kind, plain_value)) for name, kind, *_ in cursor.description]
    rows = (
        {name: None if value is None else form(value) for (name, form), value in zip(forms, row, strict=True)}
        for row in cursor.fetchall_unbuffered()
    )
    return [name for name, _ in forms], rows


def _defaults(
    db: Connection, source: str, columns: list[Column], rows: list[Row], *, is_mariadb: bool
) -> Iterator[tuple[str, object]]:
    for column in columns:
        name, kind, nullable, default, extra = column
        if default is None or (is_mariadb and default == "NULL"):
            is_flag = kind in ("tinyint(1)", "bit(1)")
            if nullable == "YES" and "GENERATED" not in extra and may_default_to_null(rows, name, is_boolean=is_flag):
                yield name, None
        elif kind.startswith("bit") and (bits := _BITS.fullmatch(default)):
            yield name, int(bits[1], 2)
        elif (value := _mariadb_constant(db, default) if is_mariadb else _mysql_constant(default, column)) is not None:
            if "?" in default or isinstance(value, bytes):
                # The schema has a question mark for an emoji or an odd byte, and MySQL's ends at a zero byte.
                asked = f"SELECT DEFAULT(t.{quoted(name)}) FROM (SELECT 1) AS one LEFT JOIN {source} t ON true LIMIT 1"
                with suppress(pymysql.OperationalError):
                    value = run(db, asked)[0][0] or value
            yield name, _FORMS.get(_TYPES.get(re.split(r"\W", kind)[0], FIELD_TYPE.STRING), plain_value)(value)


def _mariadb_constant(db: Connection, default: str) -> str | bytes | None:
    """MariaDB states a default as SQL."""
    if not _CONSTANT.fullmatch(default):
        return None
    return run(db, f"SELECT {default}")[0][0] if default.endswith("'") else default


def _mysql_constant(default: str, column: Column) -> str | bytes | None:
    """MySQL states a constant bare, bytes in hexadecimal, and the default of a text or of JSON as an expression."""
    if "GENERATED" in column.extra:
        return text[1] if (text := _TEXT_EXPRESSION.fullmatch(default)) else None
    kind, _, size = column.type.removesuffix(")").partition("(")
    if kind in ("binary", "varbinary") and default.startswith("0x"):
        return bytes.fromhex(default[2:]).ljust(int(size) if kind == "binary" else 0, b"\0")
    return default
