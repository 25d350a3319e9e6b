"""Stores in a copy's folder: SQLite databases and plain files. These calls block."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from readproof.common.digests import digest_bytes
from readproof.common.files import MIB
from readproof.journal.snapshot import MAX_READ_BYTES, Table
from readproof.scorer.stores.kinds import READ_SECONDS, FileStore

# A virtual table needs its module, and its rows are in ordinary tables, which are read.
_TABLES = """
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND substr(name, 1, 7) != 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%' ORDER BY name
"""
_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"


class TooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is larger than {MAX_READ_BYTES // MIB} MiB; use a smaller seed, or `skip` some tables")


def read_sqlite(path: Path, wanted: Callable[[str], bool]) -> dict[str, Table]:
    """Through SQLite and in one transaction, so that it has the write-ahead log and is of one moment."""
    tables, size = {}, 0
    # `rw` makes no file where there is none. Unlike `ro`, it can roll back what a killed writer left.
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=READ_SECONDS / 2)) as db:
        db.text_factory = lambda data: data.decode(errors="backslashreplace")
        db.executescript("PRAGMA query_only = ON; BEGIN")
        for name in filter(wanted, [name for (name,) in db.execute(_TABLES)]):
            cursor = db.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
            columns, rows = [column[0] for column in cursor.description], []
            for values in cursor:
                rows.append(dict(zip(columns, map(_plain, values), strict=True)))
                if (size := size + len(repr(rows[-1]))) > MAX_READ_BYTES:
                    raise TooLarge
            tables[name] = Table(rows, tuple(column for (column,) in db.execute(_KEY, (name,))))
    return tables


def read_files(store: FileStore) -> dict[str, Table]:
    folder, rows, size = Path(store.folder), [], 0
    for path in sorted(filter(Path.is_file, folder.glob(store.pattern))):
        if (size := size + path.stat().st_size) > MAX_READ_BYTES:
            raise TooLarge
        name = bytes(path.relative_to(folder)).decode(errors="backslashreplace")
        rows.append({"path": name, "text": _plain(path.read_bytes())})
    return {store.table or "files": Table(rows, ("path",))}


def _plain(value: object) -> object:
    """Bytes are text if they can be, and otherwise stand as their digest."""
    if not isinstance(value, bytes):
        return value
    try:
        if len(value) <= MIB:
            return value.decode()
    except UnicodeDecodeError:
        pass
    return f"sha256:{digest_bytes(value)}"
