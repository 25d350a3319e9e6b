"""Running a command's work in the terminal: its progress, Ctrl-C, and its closing lines."""

import signal
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from typing import TypeVar

import anyio
from rich import progress as columns
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from readproof.cli.console.output import ENDED_EARLY, fail, say, show, warn
from readproof.cli.text.formatting import counted
from readproof.cli.text.outcomes import verdict_line
from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError, describe
from readproof.journal.ledger import dollars
from readproof.journal.outcomes import Outcome
from readproof.orchestrator import Experiment, Progress, RunResult, SearchProgress, SearchSummary
from readproof.orchestrator.audit.auditor import Audit
from readproof.orchestrator.repair.record import Repair

T = TypeVar("T")
R = TypeVar("R", bound=RunResult | SearchSummary | Audit | Repair)


async def interruptible(
    work: Callable[[anyio.Event], Awaitable[T]], *, at_once: bool = False
) -> tuple[T | None, int | None]:
    """The result unless it was cut off, and the exit code that a signal calls for, if one came.

    The first Ctrl-C or SIGTERM lets rollouts in flight finish, and the second ends them, or `at_once` the first.
    """
    stop = anyio.Event()
    result = code = None

    async def listen() -> None:
        nonlocal code
        async for received in signals:
            code = 128 + received
            if stop.is_set() or at_once:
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


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """A live display on a terminal, and plain lines anywhere else."""
    if not sys.stderr.isatty():
        yield _plain_line
        return

    console = Console(stderr=True)
    bar = columns.Progress(
        columns.SpinnerColumn(),
        columns.BarColumn(),
        columns.MofNCompleteColumn(),
        columns.TextColumn("done in"),
        columns.TimeElapsedColumn(),
        columns.TextColumn("·"),
        columns.TimeRemainingColumn(),
        columns.TextColumn("left"),
        console=console,
    )
    with Live(Text("Starting workers..."), console=console, transient=True, refresh_per_second=4) as live:

        def update(progress: Progress) -> None:
            if not bar.task_ids:
                say(_opening(progress))
                bar.add_task("", total=progress.planned, completed=progress.graded)
            bar.update(bar.task_ids[0], completed=progress.graded)
            counts = [f"{progress.outcomes[name]} {name}" for name in Outcome if name in progress.outcomes]
            live.update(Group(bar, Text(" · ".join([*counts, *_spend(progress)]))))

        yield update


@contextmanager
def search_display() -> Iterator[Callable[[SearchProgress], None]]:
    """A line for each phase, and on a terminal a live count beneath them."""
    phase = ""
    with Console(stderr=True).status("Starting workers...") if sys.stderr.isatty() else nullcontext() as status:

        def update(progress: SearchProgress) -> None:
            nonlocal phase
            spent = "" if progress.spent_usd is None else f", {dollars(progress.spent_usd)}"
            line = f"[{counted(progress.rollouts, 'rollout')}{spent}] {progress.phase}"
            if not phase:
                say(f"Search {progress.search_id}")
                for warning in progress.warnings:
                    warn(warning)
            if progress.phase != phase or (status is None and progress.rollouts % 50 == 0):
                say(line)
            phase = progress.phase
            if status:
                status.update(Text(line))

        yield update


def _opening(progress: Progress) -> str:
    resumed = f", {progress.graded} already graded" if progress.graded else ""
    return f"Run {progress.run_id}: {counted(progress.planned, 'case')}{resumed}"


def _spend(progress: Progress) -> list[str]:
    return [] if progress.spent_usd is None else [f"{dollars(progress.spent_usd)} of {dollars(progress.max_spend)}"]


def _plain_line(progress: Progress) -> None:
    if (verdict := progress.verdict) is None:
        say(_opening(progress))
        return
    done = ", ".join([f"{progress.graded}/{progress.planned}", *_spend(progress)])
    say(f"[{done}] {verdict_line(verdict)}")
