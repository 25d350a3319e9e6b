"""How a command that makes rollouts ends: on a signal, on a failure of the machine, or with a result."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, redirect_stdout
from typing import Protocol, TypeVar

import anyio

from readproof.cli.output import ENDED_EARLY, fail, say, show, warn
from readproof.cli.signals import interruptible
from readproof.orchestrator import Experiment, PlatformError
from readproof.scorer.errors import describe


class Result(Protocol):
    @property
    def warnings(self) -> tuple[str, ...]: ...

    @property
    def ended_early(self) -> str | None: ...


R = TypeVar("R", bound=Result)


def carry_out(
    work: Callable[..., Awaitable[R]],
    experiment: Experiment,
    display: AbstractContextManager[object],
    closing: Callable[[R, Experiment], Iterable[str]],
    exit_code: Callable[[R], int] = lambda result: 0,
) -> int:
    """Returns the exit code."""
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
        say("Stopped." + f" Run the same command with --run-id {experiment.run_id} to go on." * bool(experiment.run_id))
        return signalled or ENDED_EARLY
    for warning in result.warnings:
        warn(warning)
    show(closing(result, experiment))
    return signalled or (ENDED_EARLY if result.ended_early else exit_code(result))
