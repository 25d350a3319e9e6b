"""Showing a run as it goes: a live display on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from readproof.cli.console.output import say, warn
from readproof.cli.text.formatting import counted
from readproof.cli.text.outcomes import verdict_line
from readproof.journal.ledger import dollars
from readproof.journal.outcomes import Outcome
from readproof.orchestrator import Progress, SearchProgress


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _plain_line
        return

    from rich import progress as columns
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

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
            live.update(Group(bar, Text(_tally(progress))))

        yield update


@contextmanager
def search_display() -> Iterator[Callable[[SearchProgress], None]]:
    """A line for each phase, and on a terminal a live count beneath them."""
    from rich.console import Console
    from rich.text import Text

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


def _tally(progress: Progress) -> str:
    counts = [f"{progress.outcomes[name]} {name}" for name in Outcome if name in progress.outcomes]
    return " · ".join([*counts, *_spend(progress)])


def _spend(progress: Progress) -> list[str]:
    return [] if progress.spent_usd is None else [f"{dollars(progress.spent_usd)} of {dollars(progress.max_spend)}"]


def _plain_line(progress: Progress) -> None:
    if (verdict := progress.verdict) is None:
        say(_opening(progress))
        return
    done = ", ".join([f"{progress.graded}/{progress.planned}", *_spend(progress)])
    say(f"[{done}] {verdict_line(verdict)}")
