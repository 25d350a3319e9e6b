"""`readproof search`"""

from pathlib import Path
from typing import Any

import click

from readproof.cli.experiment_options import experiment_from, experiment_options, search_options
from readproof.cli.output import ENDED_EARLY, say, show, warn


@click.command()
@experiment_options
@search_options
def search(file: Path | None, dry_run: bool, **flags: Any) -> int:
    """Search for a better harness, and confirm it on held-out cases.

    Takes the flags of run, and exits as run does. "No improvement" is a normal result.

    \b
    Examples:
      readproof search --screenshots none
      readproof search --model openai/gpt-4.1-mini --price 0.4,1.6 --scrub --max-spend 15 --max-hours 8
    """
    import anyio

    from readproof import orchestrator
    from readproof.cli.progress import search_display
    from readproof.cli.signals import interruptible
    from readproof.cli.text.search import plan_lines, search_lines
    from readproof.orchestrator.search.setup import plan_search

    experiment = experiment_from(file, flags)
    if dry_run:
        show(list(plan_lines(plan_search(experiment))))
        return 0
    with search_display() as display:
        summary, signalled = anyio.run(
            interruptible, lambda stop: orchestrator.run_search(experiment, on_progress=display, stop=stop)
        )
    if summary is None:
        say(f"Stopped. Run the same command with --run-id {experiment.run_id} to go on.")
        return signalled or ENDED_EARLY
    for warning in summary.warnings:
        warn(warning)
    show(search_lines(summary, experiment))
    return signalled or (ENDED_EARLY if summary.ended_early else 0)
