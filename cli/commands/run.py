"""`readproof run`"""

from pathlib import Path
from typing import Any

import click

from readproof.cli.console.output import show
from readproof.cli.options.experiment import experiment_from, experiment_options, with_id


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
    from readproof import orchestrator
    from readproof.cli.console.progress import progress_display
    from readproof.cli.console.running import run_command
    from readproof.cli.text.closing import closing_lines
    from readproof.cli.text.dry_run import run_plan_lines
    from readproof.orchestrator.runner.run import plan_run

    experiment = with_id(experiment_from(file, flags))
    if dry_run:
        show(list(run_plan_lines(plan_run(experiment), experiment)))
        return 0
    return run_command(orchestrator.run, experiment, progress_display(), closing_lines)
