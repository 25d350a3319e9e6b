"""Temporary folders. Each is locked while it is in use, which tells it from one that a kill left behind.

All of a user's are in one folder, so that hiding it from an agent also hides those that are made later.
"""

import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from readproof.common.errors import InputError
from readproof.common.process.portable import short_temporary_folder

_PREFIX = "scratch-"
_CACHED = "cached-"
MOST_CACHED = 4


@contextmanager
def scratch_folder() -> Iterator[Path]:
    while True:
        try:
            path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_made_parent()))
        except FileNotFoundError:
            if not _parent().parent.exists():
                raise
            # Another run removed the parent, which was still empty.
            continue
        # Until we hold the lock, another run's sweep can take it for a leftover.
        with using(path) as held:
            if held and path.exists():
                try:
                    yield path
                finally:
                    shutil.rmtree(path, ignore_errors=True)
                    _remove_if_empty(path.parent)
                return


@contextmanager
def cached_folder(parent: Path, key: str) -> Iterator[Path]:
    """One that stays for later commands, in the `parent` of scratch folders. Those longest unused make room for it."""
    path = parent / f"{_CACHED}{key[:32]}"
    while True:
        path.mkdir(mode=0o700, exist_ok=True)
        with using(path) as held:
            if held and path.exists():
                os.utime(path)
                # Another command can be removing one.
                with suppress(FileNotFoundError):
                    newest_first = sorted(parent.glob(f"{_CACHED}*"), key=os.path.getmtime, reverse=True)
                    list(_remove_unused(newest_first[MOST_CACHED:]))
                yield path
                return
        time.sleep(0.05)


def using(path: Path) -> AbstractContextManager[bool]:
    """Keep sweeps from a folder. A process that must outlive the folder's maker holds this too."""
    return _lock(path, fcntl.LOCK_SH)


def in_use(path: Path) -> bool:
    """Raises `PermissionError` for another user's folder."""
    with _lock(path) as held:
        return not held and path.exists()


def remove_abandoned(*, dry_run: bool = False) -> Iterator[Path]:
    name = f"{_PREFIX}{'?' * 8}"
    # Release 0.1.0 kept them beside the parent.
    yield from _remove_unused([*_parent().glob(name), *_parent().parent.glob(f"readproof-{name}")], dry_run=dry_run)
    if not dry_run:
        _remove_if_empty(_parent())


def remove_cached(*, dry_run: bool = False) -> Iterator[Path]:
    return _remove_unused(_parent().glob(f"{_CACHED}*"), dry_run=dry_run)


def _remove_unused(paths: Iterable[Path], *, dry_run: bool = False) -> Iterator[Path]:
    for path in sorted(paths):
        with suppress(OSError), _lock(path) as held:
            if held and path.stat().st_uid == os.getuid():
                if not dry_run:
                    shutil.rmtree(path)
                yield path


def _parent() -> Path:
    return Path(short_temporary_folder(tempfile.gettempdir()), f"readproof-{os.getuid()}")


def _made_parent() -> Path:
    """Anyone can guess its name, and so could have made it first."""
    with suppress(FileExistsError):
        _parent().mkdir(mode=0o700)
    found = _parent().lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise InputError(f"{_parent()} is not a folder of yours; remove it, or set TMPDIR to another folder")
    return _parent()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _lock(path: Path, kind: int = fcntl.LOCK_EX) -> Iterator[bool]:
    descriptor = None
    try:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            held = True
        except (FileNotFoundError, BlockingIOError):
            held = False
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)
