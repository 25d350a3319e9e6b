"""`readproof repair`"""

from pathlib import Path
from typing import Any

import click

from readproof.cli.console.output import FOUND_FAULTS
from readproof.cli.options.experiment import experiment_from, file_argument, only_options, with_id

_SHARED = (
    "--runs", "--run-id", "--tasks", "--seed", "--max-steps", "--max-seconds", "--workers", "--concurrency",
    "--sandbox", "--surface", "--screenshots", "--chromium", "--model", "--base-url", "--price", "--max-spend",
    "--scrub", "--scrubber", "--send-unscrubbed", "--limit-field", "--call-timeout",
)  # fmt: skip


@click.command()
@file_argument
@click.option("--script", metavar="FILE", help="The recorded workflow.  [default: each task's solution]")
@click.option("--bridge-steps", type=int, metavar="N", help="The most steps in a bridge, up to 3.  [default: 3]")
@click.option("--confirm", type=int, metavar="N", help="Other seeds of each task that it must pass.  [default: 3]")
@click.option("--max-rollouts", type=int, metavar="N", help="The limit for the whole repair.  [default: 300]")
@only_options(*_SHARED)
def repair(file: Path | None, **flags: Any) -> int:
    """Propose a mend for a script that halts on a changed screen.

    It tries short bridges from the halted step on fresh copies, judges each by read-back, and confirms one
    on other seeds and tasks. It never edits the original. With --model, that chooses what to try.

    Exits 0 if every task passes, as it was or as proposed; 2 if not; 3 when a limit ended it.

    \b
    Example:
      readproof repair --script examples/recorded.toml --tasks mockmed-menu
    """
    from contextlib import nullcontext

    from readproof.cli.console.running import run_command
    from readproof.cli.text.repair import repair_lines, say_tried
    from readproof.orchestrator.repair.repairer import repair as repair_script

    experiment = with_id(experiment_from(file, flags | {"agent": "replay"}))
    return run_command(
        repair_script, experiment, nullcontext(say_tried), repair_lines, lambda done: FOUND_FAULTS * bool(done.unmended)
    )
