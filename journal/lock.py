"""The lock that keeps two processes from writing one folder of the journal."""

import errno
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from readproof.common.errors import InputError, PlatformError


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the folder if need be, and keep any other process from writing it."""
    with ExitStack() as cleanup:
        with writing(path):
            if not path.parent.exists():
                cleanup.callback(_remove_if_empty, path.parent)
            path.mkdir(parents=True, exist_ok=True)
            lock = os.open(path, os.O_RDONLY)
            cleanup.callback(os.close, lock)
            _acquire(lock)
            tempfile.TemporaryFile(dir=path).close()
        yield


def is_being_written(path: Path) -> bool:
    lock = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(lock)
    return False


def _acquire(lock: int) -> None:
    """It tries for half a second, since `is_being_written` holds it for a moment."""
    for _ in range(25):
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        raise InputError(f"{path} is being written by another process") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise PlatformError(f"the disk that holds {path} is full") from None
        raise InputError(f"cannot write to {path}: {error.strerror}; choose another --runs") from None


def _remove_if_empty(runs: Path) -> None:
    with suppress(OSError):
        runs.rmdir()
