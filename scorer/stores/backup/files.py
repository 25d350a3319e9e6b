"""The backup of a set of plain files. Only those that have changed are written when it is restored."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from readproof.scorer.stores.files import FileStore


def save(store: FileStore, folder: Path) -> Callable[[], None]:
    """Returns the function that restores it."""
    copies = {path: folder / str(number) for number, path in enumerate(store.paths())}
    for path, copy in copies.items():
        shutil.copy2(path, copy)
    return partial(_restore, store, copies, set(Path(store.folder).glob("**/")))


def _restore(store: FileStore, copies: dict[Path, Path], folders: set[Path]) -> None:
    for path in set(store.paths()) - set(copies):
        path.unlink()
        # A folder that is left behind could change the name that the app gives its next file.
        with suppress(OSError):
            while (path := path.parent) not in folders:
                path.rmdir()
    for path, copy in copies.items():
        if not path.is_file() or path.read_bytes() != copy.read_bytes():
            path.parent.mkdir(parents=True, exist_ok=True)
            # In place and with today's date, so that an app which holds it open, or caches it by date, sees it.
            shutil.copy(copy, path)
