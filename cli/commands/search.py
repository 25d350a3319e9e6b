"""`readproof search`"""

from pathlib import Path
from typing import Any

import click

from readproof.cli.console.output import show
from readproof.cli.options.experiment import experiment_from, experiment_options, search_options, with_id


@click.command()
@search_options
@experiment_options
def search(file: Path | None, dry_run: bool, **flags: Any) -> int:
    """Search for a better harness, and confirm it on held-out cases.

    Takes the flags of run, and exits as run does. "No improvement" is a normal result.

    \b
    Examples:
      readproof search --screenshots none
      readproof search --model openai/gpt-4.1-mini --price 0.4,1.6 --scrub --max-spend 15 --max-hours 8
    """
    from readproof import orchestrator
    from readproof.cli.console.progress import search_display
    from readproof.cli.console.running import run_command
    from readproof.cli.text.dry_run import search_plan_lines
    from readproof.cli.text.search import search_lines
    from readproof.orchestrator.search.plan import plan_search

    experiment = with_id(experiment_from(file, flags))
    if dry_run:
        show(list(search_plan_lines(plan_search(experiment))))
        return 0
    return run_command(orchestrator.run_search, experiment, search_display(), search_lines)
