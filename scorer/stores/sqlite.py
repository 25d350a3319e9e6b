"""The store that is a SQLite database."""

import hashlib
import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakValueDictionary

import anyio
from msgspec.structs import replace

from readproof.common.digests import canonical
from readproof.common.errors import describe
from readproof.common.process.commands import InstanceEnv
from readproof.journal.snapshot import Row, Snapshot, Table
from readproof.scorer.stores.base import LOCK_SECONDS, READ_SECONDS, BaseStore, StoreAccess, folder_path, plain_value
from readproof.scorer.stores.large.pages import Pages, Run
from readproof.scorer.stores.large.parts import Part, PartReader
from readproof.scorer.stores.sql import (
    RowCollector,
    may_default_to_null,
    query_failure,
    query_table,
    table_failure,
)

# A virtual table needs its module, and its rows are in ordinary tables.
_TABLES = """
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND substr(name, 1, 7) != 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name
"""
_VIRTUAL_TABLES = "SELECT name, sql FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'"
_MODULE = re.compile(r"""\bUSING\s+["'`\[]?(fts[345]|rtree|geopoly)""", re.I)
_OTHER_CONTENT = re.compile(r"[(,]\s*content\s*=", re.I)
_INDEX_PARTS = {
    "fts3": ("content", "segments", "segdir", "stat"),
    "fts4": ("content", "segments", "segdir", "stat", "docsize"),
    "fts5": ("content", "data", "idx", "config", "docsize"),
    "rtree": ("node", "parent", "rowid"),
    "geopoly": ("node", "parent", "rowid"),
}
_COLUMNS = 'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?) ORDER BY cid'
_COMPUTED_ON_READING = 2
# A column's own foreign key comes last, so that it wins over one of several columns.
_FOREIGN_KEYS = """
    SELECT "from", name FROM pragma_foreign_key_list(?) AS link JOIN sqlite_master ON name = "table" COLLATE NOCASE
    WHERE type = 'table' ORDER BY count(*) OVER (PARTITION BY link.id) DESC, name
"""
_COLLATION = re.compile(r"""\bCOLLATE\s*(?:["'`\[]([^"'`\]]+)|(\w+))""", re.I)
# Any other default, such as the current time, is not the same for every row.
_CONSTANT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|'([^']|'')*'|true|false", re.I | re.A)
_LOCKED = (
    "the app kept every table locked for {:g} s; if it sets `PRAGMA locking_mode=EXCLUSIVE`, set NORMAL instead, "
    "or have the app serve its records as an `http` store"
)
_ROOT = "SELECT rootpage, sql FROM sqlite_master WHERE type = 'table' AND name = ?"
_ROWID_NAMES = ("rowid", "_rowid_", "oid")

# Closing a file gives up every lock that the process has on it, so one thread at a time reads each.
_TURNS = WeakValueDictionary[Path, threading.Lock]()
_TAKING_TURN = threading.Lock()


class _Column(NamedTuple):
    """A column as the schema declares it. `default` is SQL."""

    name: str
    type: str
    not_null: bool
    default: str | None
    place_in_key: int
    hidden: int


class SqliteStore(BaseStore, frozen=True, tag="SqliteStore"):
    """A SQLite database in the instance's folder."""

    settings: ClassVar[dict[str, Any]] = {"sqlite": str}
    in_folder: ClassVar[bool] = True
    takes_query: ClassVar[bool] = True

    path: str

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        return cls(folder_path(section.sqlite, f"{place}.sqlite"))

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        return replace(self, path=str(instance.folder / self.path))

    @property
    def source(self) -> str:
        return Path(self.path).name

    async def read(self, access: StoreAccess) -> Snapshot:
        return await anyio.to_thread.run_sync(self._read, RowCollector(stops_if_large=access.stops_if_large))

    def _read(self, collector: RowCollector) -> Snapshot:
        with _turn_at(path := Path(self.path)), _transaction(path) as cursor:
            if self.query:
                return Snapshot({self.table: _read_query(cursor.connection, self.query)})
            tables = self._tables(cursor)
            return Snapshot({one.name: one.holding(collector.collect(one.name, one.rows())) for one in tables})

    @property
    def has_parts(self) -> bool:
        return not self.query

    def read_parts(self, reader: PartReader) -> Snapshot:
        # The file is closed after the transaction, whose lock would go with it.
        with _turn_at(path := Path(self.path)), path.open("rb") as file, _transaction(path) as cursor:
            is_whole = _file_has_all(cursor.connection, path) and os.path.samestat(os.fstat(file.fileno()), path.stat())
            pages, tables = Pages(file.fileno()) if is_whole else None, self._tables(cursor)
            rows = reader.read({table.name: table.parts(pages) for table in tables})
            return Snapshot({table.name: table.holding(rows[table.name]) for table in tables})

    def _tables(self, cursor: sqlite3.Cursor) -> list["_Table"]:
        db = cursor.connection
        names, indexes = [name for (name,) in db.execute(_TABLES)], set(_indexes(db))
        # An index that the file names in `keys` is asked for.
        wanted = (name for name in names if self.includes(name) and (name not in indexes or name in self.keys))
        return [_Table(cursor, name) for name in wanted]


@contextmanager
def _turn_at(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise ValueError(f"the instance has no file {path.name}")
    with _TAKING_TURN:
        turn = _TURNS.setdefault(path, threading.Lock())
    with turn:
        yield


def _connect(path: Path) -> closing[sqlite3.Connection]:
    # `rw` makes no file where there is none. Unlike `ro`, it can roll back what a killed writer left.
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_SECONDS))


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Cursor]:
    """Through SQLite, a read has the write-ahead log and is of one moment. Its errors become `ValueError`.

    Yields the cursor for rows. One that is left half-way through them would keep the lock unless it is closed.
    """
    try:
        with _connect(path) as db, closing(db.cursor()) as cursor:
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            db.executescript("PRAGMA query_only = ON; BEGIN")
            # As the first statement that reads, it also fixes the moment.
            _stand_in_for_collations(db)
            yield cursor
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
            raise ValueError(_LOCKED.format(LOCK_SECONDS)) from None
        raise ValueError(describe(error)) from None


def _file_has_all(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the database file is just what this transaction sees, and stays so until it ends.

    Without a write-ahead log, the transaction's lock sees to that. With one, SQLite moves nothing into the file that is
    newer than an open transaction. So if all of the log can be moved now, the file is neither behind nor ahead.
    """
    if db.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        return True
    with suppress(sqlite3.Error), _connect(path) as other:
        busy, logged, moved = other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return bool(not busy and logged == moved >= 0)
    return False


class _Table:
    """One table, in an open transaction."""

    def __init__(self, cursor: sqlite3.Cursor, name: str) -> None:
        self.name = name
        self._cursor = cursor
        self._db = db = cursor.connection
        with self._naming_errors():
            self._declared = [_Column(*column) for column in db.execute(_COLUMNS, (name,))]
            self._columns = [column for column in self._declared if _is_readable(db, name, column)]
        self._names = [column.name for column in self._columns]
        self._select = f"SELECT {', '.join(map(_quoted, self._names))} FROM {_quoted(name)}"

    def holding(self, rows: Sequence[Row]) -> Table:
        key = sorted((column.place_in_key, column.name) for column in self._columns if column.place_in_key)
        references = dict(self._db.execute(_FOREIGN_KEYS, (self.name,)))
        return Table(rows, tuple(name for _, name in key), dict(_defaults(self._db, self._columns, rows)), references)

    def rows(self, where: str = "") -> Iterator[Row]:
        with self._naming_errors():
            yield from _rows(self._names, self._cursor.execute(self._select + where))

    def parts(self, pages: Pages | None) -> list[Part]:
        if pages is None:
            return [Part(None, self.rows)]
        root, definition = self._db.execute(_ROOT, (self.name,)).fetchone()
        # A column can be renamed, or added with a default, without a change to any of the table's pages.
        schema = hashlib.sha256(canonical([definition, self._names])).digest()
        taken = {column.name.lower() for column in self._declared}
        rowid = next((name for name in _ROWID_NAMES if name not in taken), None)
        if rowid is None or not pages.has_rowids(root):
            return [Part(schema + pages.digest(root), self.rows)]
        return [Part(schema + run.digest, partial(self._rows_of, run, rowid)) for run in pages.runs(root)]

    def _rows_of(self, run: Run, rowid: str) -> Iterator[Row]:
        count = 0
        for row in self.rows(f" WHERE {rowid} BETWEEN {run.first} AND {run.last}"):
            count += 1
            yield row
        if count != run.rows:
            raise table_failure(self.name, "the database file is malformed")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise table_failure(self.name, describe(error)) from None


def _read_query(db: sqlite3.Connection, query: str) -> Table:
    deadline = time.monotonic() + READ_SECONDS
    db.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    try:
        selected = db.execute(query)
        names = [column[0] for column in selected.description or ()]
        return query_table(names, _rows(names, selected))
    except sqlite3.Error as error:
        raise query_failure(f"it took over {READ_SECONDS} s" if time.monotonic() > deadline else str(error)) from None


def _rows(names: list[str], selected: sqlite3.Cursor) -> Iterator[Row]:
    return (dict(zip(names, map(plain_value, values), strict=True)) for values in selected)


def _indexes(db: sqlite3.Connection) -> Iterator[str]:
    """The tables in which SQLite keeps its full-text and R-tree indexes.

    `PRAGMA table_list` goes by names alone, and would also take the app's own table that an index is built on.
    """
    for name, sql in db.execute(_VIRTUAL_TABLES).fetchall():
        if module := _MODULE.search(sql):
            parts = _INDEX_PARTS[module[1].lower()]
            yield from (f"{name}_{part}" for part in parts if not (part == "content" and _OTHER_CONTENT.search(sql)))


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _stand_in_for_collations(db: sqlite3.Connection) -> None:
    """SQLite opens no index whose collation it lacks. A read only walks along it, so any order will do."""
    schema = " ".join(sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE sql LIKE '%COLLATE%'"))
    for name in {quoted or bare for quoted, bare in _COLLATION.findall(schema)}:
        if name.upper() not in ("BINARY", "NOCASE", "RTRIM"):
            db.create_collation(name, lambda one, other: (one > other) - (one < other))


def _is_readable(db: sqlite3.Connection, table: str, column: _Column) -> bool:
    """A column that is computed by a function of the app's is left out. Those that it is computed from are read."""
    if column.hidden != _COMPUTED_ON_READING:
        return True
    try:
        db.execute(f"SELECT {_quoted(column.name)} FROM {_quoted(table)} LIMIT 0")
    except sqlite3.OperationalError:
        return False
    return True


def _defaults(db: sqlite3.Connection, columns: list[_Column], rows: Sequence[Row]) -> Iterator[tuple[str, object]]:
    for column in columns:
        if column.default is not None and column.default.upper() != "NULL":
            if _CONSTANT.fullmatch(column.default):
                yield column.name, plain_value(db.execute(f"SELECT {column.default}").fetchone()[0])
            elif quoted := re.fullmatch(r'"([^"]*)"', column.default):
                yield column.name, quoted[1]
        elif not (column.not_null or column.place_in_key):
            is_boolean = column.type.upper().startswith(("BOOL", "BIT", "TINYINT(1)"))
            if may_default_to_null(rows, column.name, is_boolean=is_boolean):
                yield column.name, None
