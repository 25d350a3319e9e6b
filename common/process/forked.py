"""Spreading a computation over the cores, in forks of this process."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from signal import SIGKILL
from typing import IO, TypeVar

from msgspec import msgpack

from readproof.common.process.portable import FORKS_ARE_SAFE, end_with_parent, usable_cores

T = TypeVar("T")
R = TypeVar("R")


def most_shares() -> int:
    """How many shares can run at once. It is 1 where no fork is safe, as in a process whose threads may hold locks."""
    return usable_cores() if FORKS_ARE_SAFE and threading.active_count() == 1 else 1


def map_in_forks(work: Callable[[T], R], shares: Sequence[T], result: type[R]) -> list[R]:
    """The first share is done here. Raises `ValueError`, without the cause, if a fork fails.

    Importing `multiprocessing` would take much of the time that this saves.
    """
    with ExitStack() as stack:
        pipes = [_fork(work, share, stack) for share in shares[1:]]
        return [work(shares[0]), *(msgpack.decode(pipe.read(), type=result) for pipe in pipes)]


def _fork(work: Callable[[T], object], share: T, stack: ExitStack) -> IO[bytes]:
    reading, writing = os.pipe()
    with ExitStack() as unless_forked, os.fdopen(writing, "wb") as results:
        pipe = unless_forked.enter_context(os.fdopen(reading, "rb"))
        if not (child := os.fork()):
            try:
                end_with_parent()
                pipe.close()
                results.write(msgpack.encode(work(share)))
                results.flush()
            finally:
                os._exit(0)
        stack.callback(os.waitpid, child, 0)
        stack.callback(os.kill, child, SIGKILL)
        stack.push(unless_forked.pop_all())
    return pipe
