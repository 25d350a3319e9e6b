"""The first Ctrl-C or SIGTERM lets rollouts in flight finish. The second ends them at once."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from readproof.cli.output import fail, say
from readproof.orchestrator.groups import task_group
from readproof.scorer.errors import PlatformError

T = TypeVar("T")


async def interruptible(work: Callable[[anyio.Event], Awaitable[T]]) -> tuple[T | None, int | None]:
    """The result unless it was cut off, and the exit code that a signal calls for, if one came."""
    stop = anyio.Event()
    result = code = None

    async def listen() -> None:
        nonlocal code
        async for received in signals:
            code = 128 + received
            if stop.is_set():
                tasks.cancel_scope.cancel()
            else:
                say("Stopping once the rollouts in flight have finished. Ctrl-C again stops at once.")
                stop.set()

    # Held open through the clean-up, so that a third Ctrl-C cannot cut that short.
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with task_group() as tasks:
            tasks.start_soon(listen)
            try:
                result = await work(stop)
            except PlatformError as error:
                if code is None:
                    raise
                fail(str(error))
            tasks.cancel_scope.cancel()
    return result, code
