"""Finding and killing the descendants of a process, where its reaper cannot."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 5


def descendants(pid: int) -> set[psutil.Process]:
    with suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """Return once they are gone. psutil checks that an id has not passed to another process."""
    alive = list(processes)
    for process in alive:
        with suppress(psutil.Error):
            process.kill()
    # Polled, since most are not our children, and `wait` would reap those that are.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (alive := [process for process in alive if is_alive(process)]) and time.monotonic() < deadline:
        time.sleep(0.005)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
