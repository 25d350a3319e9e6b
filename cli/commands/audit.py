"""`readproof audit`"""

from pathlib import Path
from typing import Any

import click

from readproof.cli.console.output import FOUND_FAULTS
from readproof.cli.options.experiment import experiment_from, file_argument, only_options

_SHARED = (
    "--runs", "--tasks", "--cases", "--seed", "--script", "--max-steps", "--max-seconds", "--workers", "--concurrency",
    "--sandbox", "--surface", "--chromium",
)  # fmt: skip


@click.command()
@file_argument
@only_options(*_SHARED)
@click.option("--run-id", metavar="ID", help="Keep its two runs, as ID-solution and ID-noop.")
def audit(file: Path | None, **flags: Any) -> int:
    """Test the scoring itself, before money is spent.

    Each task's solution must pass, and an agent that does nothing must fail. Then the correct final state
    is spoilt in many ways, and each must fail. Exits 2 if any of that does not hold. No model is called.

    \b
    Examples:
      readproof audit experiment.toml
      readproof audit experiment.toml --tasks create --cases 1
    """
    from functools import partial

    from readproof.cli.console.progress import progress_display
    from readproof.cli.console.running import run_command
    from readproof.cli.text.audit import audit_lines
    from readproof.orchestrator.runner.audit import audit as audit_experiment

    experiment = experiment_from(file, flags, run_id=None, repeats=1, script=None)
    closing = partial(audit_lines, file=file)
    return run_command(
        audit_experiment, experiment, progress_display(), closing, lambda a: 0 if a.clean else FOUND_FAULTS
    )
