"""Temporary folders. Each is locked while it is in use, which tells it from one that a kill left behind."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "readproof-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    while True:
        path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        # Until we hold the lock, another run's sweep can take it for a leftover.
        with _lock(path) as held:
            if held and path.exists():
                try:
                    yield path
                finally:
                    shutil.rmtree(path, ignore_errors=True)
                return


def in_use(path: Path) -> bool:
    """Raises `PermissionError` for another user's folder."""
    with _lock(path) as held:
        return not held and path.exists()


def remove_abandoned(*, dry_run: bool = False) -> Iterator[Path]:
    for path in sorted(Path(tempfile.gettempdir()).glob(f"{_PREFIX}{'?' * 8}")):
        with suppress(OSError), _lock(path) as held:
            if held and path.stat().st_uid == os.getuid():
                if not dry_run:
                    shutil.rmtree(path)
                yield path


@contextmanager
def _lock(path: Path) -> Iterator[bool]:
    descriptor = None
    try:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except (FileNotFoundError, BlockingIOError):
            held = False
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)
