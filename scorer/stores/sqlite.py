"""The store that is a SQLite database."""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import anyio
from msgspec.structs import replace

from readproof.common.errors import describe
from readproof.common.process.commands import InstanceEnv
from readproof.journal.snapshot import Row, Snapshot, Table
from readproof.scorer.stores.base import READ_SECONDS, BaseStore, StoreAccess, check_size, folder_path, plain_value

# A virtual table needs its module, and its rows are in ordinary tables, which are read.
_TABLES = """
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND substr(name, 1, 7) != 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name
"""
_COLUMNS = 'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?) ORDER BY cid'
_COMPUTED_ON_READING = 2
_COLLATION = re.compile(r"""\bCOLLATE\s*(?:["'`\[]([^"'`\]]+)|(\w+))""", re.I)
# Any other default, such as the current time, is not the same for every row.
_CONSTANT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|'([^']|'')*'|true|false", re.I | re.A)
LOCK_SECONDS = READ_SECONDS / 2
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
            return Snapshot(await anyio.to_thread.run_sync(self._read_tables, path))
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise ValueError(_LOCKED.format(LOCK_SECONDS)) from None
            raise ValueError(describe(error)) from None

    def _read_tables(self, path: Path) -> dict[str, Table]:
        """Through SQLite and in one transaction, so that it has the write-ahead log and is of one moment."""
        tables, sizes = {}, Counter[str]()

        def advice() -> str:
            return f"name table {sizes.most_common(1)[0][0]}, the largest that was read, in `skip`"

        # `rw` makes no file where there is none. Unlike `ro`, it can roll back what a killed writer left.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_SECONDS)) as db:
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            db.executescript("PRAGMA query_only = ON; BEGIN")
            _stand_in_for_collations(db)
            for name in filter(self.includes, [name for (name,) in db.execute(_TABLES)]):
                rows, earlier = [], sizes.total()
                try:
                    columns = [_Column(*column) for column in db.execute(_COLUMNS, (name,))]
                    columns = [column for column in columns if _is_readable(db, name, column)]
                    names = [column.name for column in columns]
                    for values in db.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(name)}"):
                        rows.append(dict(zip(names, map(plain_value, values), strict=True)))
                        sizes[name] += len(repr(rows[-1]))
                        check_size(earlier + sizes[name], advice)
                except sqlite3.Error as error:
                    raise ValueError(f"table {name}: {describe(error)}; `skip` can leave that table out") from None
                key = sorted((column.place_in_key, column.name) for column in columns if column.place_in_key)
                tables[name] = Table(rows, tuple(column for _, column in key), dict(_defaults(db, columns, rows)))
        return tables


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
        elif not (column.not_null or column.place_in_key or _is_flag(column, rows)):
            yield column.name, None


def _is_flag(column: _Column, rows: list[Row]) -> bool:
    """Apps store 0 for a box that was left unticked, whatever the column's own default is."""
    values = (row[column.name] for row in rows)
    is_used_as_one = all(value in (0, 1) for value in values) and any(row[column.name] == 0 for row in rows)
    return is_used_as_one or column.type.upper().startswith(("BOOL", "BIT", "TINYINT(1)"))
