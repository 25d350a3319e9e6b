"""Taking a run's folder for writing: a new one, or one that this plan resumes."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from readproof.orchestrator.plan import Plan
from readproof.scorer import disk
from readproof.scorer.errors import InputError, PlatformError
from readproof.scorer.journal.meta import Meta, read_meta

_DIGESTS = {
    "app": "the app",
    "harness": "the harness",
    "digest": "the agent's code or script",
    "corpus": "the tasks or their rules",
}


@contextmanager
def claim(plan: Plan) -> Iterator[None]:
    """A new folder that never gets as far as being signed is removed again."""
    folder = plan.folder
    with locked(folder.path), ExitStack() as undo:
        with _writing(folder.path):
            if folder.meta.exists():
                _require_same(plan, read_meta(folder))
            else:
                _create(plan)
                undo.callback(lambda: None if folder.head.exists() else shutil.rmtree(folder.path))
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the folder if need be, and keep any other process from writing it."""
    with ExitStack() as held:
        with _writing(path):
            if not path.parent.exists():
                held.callback(_remove_if_empty, path.parent)
            path.mkdir(parents=True, exist_ok=True)
            lock = os.open(path, os.O_RDONLY)
            held.callback(os.close, lock)
            _take(lock)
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


def _take(lock: int) -> None:
    """With a little patience, since `is_being_written` holds it for a moment."""
    for _ in range(25):
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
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


def _create(plan: Plan) -> None:
    folder = plan.folder
    # Written first, so that what a kill leaves of a new run can be told from somebody's files.
    draft = folder.path / ".starting"
    if not draft.exists() and any(folder.path.iterdir()):
        raise InputError(f"{folder.path} holds files but is not a run; choose another --run-id")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(plan.meta)) + b"\n")
    shutil.rmtree(folder.harness, ignore_errors=True)
    plan.harness.write(folder.harness)
    disk.sync(draft)
    draft.replace(folder.meta)
    for path in (folder.harness, folder.path, folder.path.parent):
        disk.sync(path)


def _require_same(plan: Plan, earlier: Meta | None) -> None:
    if earlier is None:
        raise InputError(f"{plan.folder.path} was written by another tool; choose another --run-id")
    old, new = (msgspec.to_builtins(meta.settings) for meta in (earlier, plan.meta))
    refuse_changes(f"run {plan.meta.run_id!r}", old, new)
    old, new = ({"corpus": meta.corpus_version, "rewards": meta.rewards} for meta in (earlier, plan.meta))
    refuse_changes(f"run {plan.meta.run_id!r}", old, new)


def require_ledger(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} is missing, so what was spent is not known; use another --run-id")


def refuse_changes(what: str, old: object, new: object) -> None:
    if changed := list(_differences("", old, new)):
        raise InputError(f"cannot resume {what}: {'; '.join(changed)}. Restore that, or choose another --run-id")


def _differences(name: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differences("agent" if key == "name" else key, old.get(key), new.get(key))
    elif old != new and name in _DIGESTS:
        yield f"{_DIGESTS[name]} changed"
    elif old != new:
        yield f"{name} changed from {_shown(old)} to {_shown(new)}"


def _shown(value: object) -> str:
    return ",".join(value) if isinstance(value, list | tuple) else "unset" if value is None else str(value)
