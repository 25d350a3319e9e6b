"""The store that is a SQLite database."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, Self

import anyio
from msgspec.structs import replace

from readproof.common.errors import describe
from readproof.common.process.commands import InstanceEnv
from readproof.journal.snapshot import Snapshot, Table
from readproof.scorer.stores.base import READ_SECONDS, BaseStore, StoreAccess, check_size, folder_path, plain_value

# A virtual table needs its module, and its rows are in ordinary tables, which are read.
_TABLES = """
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND substr(name, 1, 7) != 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name
"""
_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"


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

    async def read(self, access: StoreAccess) -> Snapshot:
        if not (path := Path(self.path)).is_file():
            raise ValueError(f"the instance has no file {path.name}")
        try:
            return Snapshot(await anyio.to_thread.run_sync(self._read_tables, path))
        except sqlite3.Error as error:
            raise ValueError(describe(error)) from None

    def _read_tables(self, path: Path) -> dict[str, Table]:
        """Through SQLite and in one transaction, so that it has the write-ahead log and is of one moment."""
        tables, size = {}, 0
        # `rw` makes no file where there is none. Unlike `ro`, it can roll back what a killed writer left.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=READ_SECONDS / 2)) as db:
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            db.executescript("PRAGMA query_only = ON; BEGIN")
            for name in filter(self.includes, [name for (name,) in db.execute(_TABLES)]):
                cursor = db.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
                columns, rows = [column[0] for column in cursor.description], []
                for values in cursor:
                    rows.append(dict(zip(columns, map(plain_value, values), strict=True)))
                    check_size(size := size + len(repr(rows[-1])))
                tables[name] = Table(rows, tuple(column for (column,) in db.execute(_KEY, (name,))))
        return tables
