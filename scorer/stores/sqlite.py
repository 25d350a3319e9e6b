"""The store that is a SQLite database."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import anyio
from msgspec.structs import replace

from readproof.common.errors import describe
from readproof.common.process.commands import InstanceEnv
from readproof.journal.snapshot import Row, Snapshot, Table
from readproof.scorer.stores.base import LOCK_SECONDS, READ_SECONDS, BaseStore, StoreAccess, folder_path, plain_value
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
        if not (path := Path(self.path)).is_file():
            raise ValueError(f"the instance has no file {path.name}")
        try:
            return Snapshot(await anyio.to_thread.run_sync(self._read, path))
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise ValueError(_LOCKED.format(LOCK_SECONDS)) from None
            raise ValueError(describe(error)) from None

    def _read(self, path: Path) -> dict[str, Table]:
        """Through SQLite and in one transaction, so that it has the write-ahead log and is of one moment."""
        # `rw` makes no file where there is none. Unlike `ro`, it can roll back what a killed writer left.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_SECONDS)) as db:
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            db.executescript("PRAGMA query_only = ON; BEGIN")
            _stand_in_for_collations(db)
            if self.query:
                return {self.table: _read_query(db, self.query)}
            names, indexes, collector = [name for (name,) in db.execute(_TABLES)], set(_indexes(db)), RowCollector()
            # An index that the file names in `keys` is asked for.
            wanted = (name for name in names if self.includes(name) and (name not in indexes or name in self.keys))
            return {name: _read_table(db, name, collector) for name in wanted}


def _read_table(db: sqlite3.Connection, name: str, collector: RowCollector) -> Table:
    try:
        columns = [_Column(*column) for column in db.execute(_COLUMNS, (name,))]
        columns = [column for column in columns if _is_readable(db, name, column)]
        names = [column.name for column in columns]
        selected = db.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(name)}")
        rows = collector.collect(name, _rows(names, selected))
    except sqlite3.Error as error:
        raise table_failure(name, describe(error)) from None
    key = sorted((column.place_in_key, column.name) for column in columns if column.place_in_key)
    references = dict(db.execute(_FOREIGN_KEYS, (name,)))
    return Table(rows, tuple(column for _, column in key), dict(_defaults(db, columns, rows)), references)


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


def _defaults(db: sqlite3.Connection, columns: list[_Column], rows: list[Row]) -> Iterator[tuple[str, object]]:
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
