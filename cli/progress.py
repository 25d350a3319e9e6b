"""Showing a run as it goes: a live display on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import stamina

from readproof.cli.output import say
from readproof.orchestrator.progress import OnProgress, Progress
from readproof.scorer.journal.ledger import dollars
from readproof.scorer.judging.outcomes import Outcome


@contextmanager
def progress_display() -> Iterator[OnProgress]:
    # stamina would log each retry on stdout, which is for results. They are in the run's own log.
    stamina.instrumentation.set_on_retry_hooks(())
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


def _opening(progress: Progress) -> str:
    resumed = f", {progress.graded} already graded" if progress.graded else ""
    return f"Run {progress.run_id}: {progress.planned} cases{resumed}"


def _tally(progress: Progress) -> str:
    counts = [f"{progress.outcomes[name]} {name}" for name in Outcome if name in progress.outcomes]
    return " · ".join([*counts, *_spend(progress)])


def _spend(progress: Progress) -> list[str]:
    return [] if progress.spent_usd is None else [f"{dollars(progress.spent_usd)} of {dollars(progress.max_spend)}"]


def _plain_line(progress: Progress) -> None:
    if (verdict := progress.verdict) is None:
        say(_opening(progress))
        return
    cause = f" ({verdict.detail})" if verdict.detail else ""
    done = ", ".join([f"{progress.graded}/{progress.planned}", *_spend(progress)])
    say(f"[{done}] {verdict.case_id}: {verdict.outcome}{cause}")
