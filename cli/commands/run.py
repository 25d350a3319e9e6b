"""`readproof run`"""

from pathlib import Path
from typing import Any

import click

from readproof.cli.experiment_options import experiment_from, experiment_options
from readproof.cli.output import ENDED_EARLY, say, show, warn


@click.command()
@experiment_options
def run(file: Path | None, dry_run: bool, **flags: Any) -> int:
    """Run one harness over a set of cases, or resume such a run.

    Each flag is also a key of the experiment file; flags win. Exits 0 when every case was graded,
    whatever the outcomes; 1 on bad input; 3 when it ended early; 130 on Ctrl-C.

    \b
    Examples:
      readproof run
      readproof run --harness careful --repeats 10 --run-id careful-1
      readproof run --tasks mockmed/timeout --screenshots steps
      readproof run --model openai/gpt-4.1-mini --price 0.4,1.6 --max-spend 15 --scrub
    """
    import anyio

    from readproof import orchestrator
    from readproof.cli.progress import progress_display
    from readproof.cli.signals import interruptible
    from readproof.cli.text.closing import closing_lines
    from readproof.cli.text.dry_run import dry_run_lines
    from readproof.orchestrator.runner import plan_run

    experiment = experiment_from(file, flags)
    if dry_run:
        show(list(dry_run_lines(plan_run(experiment), experiment)))
        return 0
    with progress_display() as display:
        result, signalled = anyio.run(
            interruptible, lambda stop: orchestrator.run(experiment, on_progress=display, stop=stop)
        )
    if result is None:
        say(f"Stopped. Run the same command with --run-id {experiment.run_id} to go on.")
        return signalled or ENDED_EARLY
    for warning in result.warnings:
        warn(warning)
    show(closing_lines(result, experiment))
    return signalled or (ENDED_EARLY if result.ended_early else 0)
