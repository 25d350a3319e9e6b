"""The backup of a SQLite database, which is copied through SQLite, so that the app's open connections see it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from readproof.common.errors import describe
from readproof.scorer.stores.base import LOCK_SECONDS


def save(path: Path, folder: Path) -> Callable[[], None]:
    """Returns the function that restores it."""
    (saved := folder / "saved.db").touch()
    _copy(path, saved)
    return partial(_copy, saved, path)


def _copy(source: Path, target: Path) -> None:
    def refuse_if_locked(status: int, *pages: int) -> None:
        # Python would try again for ever.
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise ValueError(f"the app kept it locked for {LOCK_SECONDS:g} s")

    try:
        with _opened(source) as reading, _opened(target) as writing:
            reading.backup(writing, progress=refuse_if_locked)
    except sqlite3.Error as error:
        raise ValueError(describe(error)) from None


def _opened(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_SECONDS))
