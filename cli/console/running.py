"""Running a command's work. The first Ctrl-C or SIGTERM lets rollouts in flight finish, and the second ends them."""

import signal
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, redirect_stdout
from typing import Protocol, TypeVar

import anyio

from readproof.cli.console.output import ENDED_EARLY, fail, say, show, warn
from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError, describe
from readproof.orchestrator import Experiment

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


class Result(Protocol):
    """What the result of every command that runs rollouts has."""

    @property
    def warnings(self) -> tuple[str, ...]: ...

    @property
    def ended_early(self) -> str | None: ...


R = TypeVar("R", bound=Result)


def run_command(
    work: Callable[..., Awaitable[R]],
    experiment: Experiment,
    display: AbstractContextManager[object],
    closing: Callable[[R, Experiment], Iterable[str]],
    exit_code: Callable[[R], int] = lambda result: 0,
) -> int:
    """Do the work while `display` shows its progress, print the `closing` lines, and return the exit code."""
    result = signalled = None
    try:
        # Ray prints its notices, and a user's own code may print. Only results belong on stdout.
        with display as on_progress, redirect_stdout(sys.stderr):
            result, signalled = anyio.run(
                interruptible, lambda stop: work(experiment, on_progress=on_progress, stop=stop)
            )
    except (PlatformError, OSError) as error:
        fail(describe(error))
    if result is None:
        resume = f" Run the same command with --run-id {experiment.run_id} to go on." if experiment.run_id else ""
        say(f"Stopped.{resume}")
        return signalled or ENDED_EARLY
    for warning in result.warnings:
        warn(warning)
    show(closing(result, experiment))
    return signalled or (ENDED_EARLY if result.ended_early else exit_code(result))
