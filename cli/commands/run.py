"""The commands that run rollouts: `run`, `search`, `audit` and `repair`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from readproof import orchestrator
from readproof.cli.console.output import FOUND_FAULTS, say, show
from readproof.cli.options.experiment import dry_run_option, experiment_command, experiment_from, with_id


@experiment_command()
@dry_run_option
def run(file: Path | None, dry_run: bool, **flags: Any) -> int:
    """Run one harness over a set of cases, or resume such a run.

    Each flag is also a key of the experiment file; flags win. Exits 0 when every case was graded,
    whatever the outcomes; 1 on bad input; 3 when it ended early; 130 on Ctrl-C.

    \b
    Examples:
      readproof run
      readproof run --harness careful --repeats 10 --run-id careful-1
      readproof run experiment.toml --tasks add-note --screenshots steps
      readproof run --model openai/gpt-5.4-mini --max-spend 15 --scrub
    """
    from readproof.cli.console.running import progress_display, run_command
    from readproof.cli.text.dry_run import run_plan_lines
    from readproof.cli.text.run import closing_lines
    from readproof.orchestrator.runner.run import plan_run

    experiment = with_id(experiment_from(file, flags))
    if dry_run:
        show(run_plan_lines(plan_run(experiment), experiment))
        return 0
    return run_command(orchestrator.run, experiment, progress_display(), closing_lines)


@experiment_command()
@dry_run_option
def search(file: Path | None, dry_run: bool, **flags: Any) -> int:
    """Search for a better harness, and confirm it on held-out cases.

    Takes the flags of run, and exits as run does. "No improvement" is a normal result.

    \b
    Examples:
      readproof search --screenshots none
      readproof search --model openai/gpt-5.4-mini --scrub --max-spend 15 --max-hours 8
    """
    from readproof.cli.console.running import run_command, search_display
    from readproof.cli.text.dry_run import search_plan_lines
    from readproof.cli.text.search import search_lines
    from readproof.orchestrator.search.plan import plan_search

    experiment = with_id(experiment_from(file, flags))
    if dry_run:
        show(search_plan_lines(plan_search(experiment)))
        return 0
    return run_command(orchestrator.run_search, experiment, search_display(), search_lines)


@experiment_command(run_id="Save its runs, as ID-solution, ID-repeat, ID-noop and ID-fields.")
@click.option("--apply", is_flag=True, help="Write the advice into the experiment file, and audit again.")
def audit(file: Path | None, apply: bool, **flags: Any) -> int:
    """Test the scoring itself, before money is spent.

    Each task's solution must pass every time, and an agent that does nothing must fail. So must the solution with one
    more field of its form changed, and each of many mutations of the correct final state. No write may come after
    the store was read. Exits 2 if any of that does not hold, and prints the lines to add. No model is called.

    \b
    Examples:
      readproof audit experiment.toml
      readproof audit experiment.toml --apply
      readproof audit experiment.toml --tasks add-note --cases 1
    """
    from readproof.cli.console.running import progress_display, run_command
    from readproof.cli.text.audit import audit_lines
    from readproof.orchestrator.audit import auditor

    experiment = experiment_from(file, flags, run_id=None, repeats=1, script=None)
    work = auditor.audit_and_apply if apply else auditor.audit
    return run_command(
        work, experiment, progress_display(), audit_lines, lambda done: 0 if done.clean else FOUND_FAULTS
    )


@experiment_command()
def repair(file: Path | None, **flags: Any) -> int:
    """Propose a fix for a script that halts on a changed screen.

    It tries short patches in place of the halted step, each on a fresh instance and judged by read-back, and
    confirms one on other seeds and tasks. It never edits the script. With --model, the model chooses what to try.

    Exits 0 if every task passes, as it was or as proposed; 2 if not; 3 when a limit ended it.

    \b
    Example:
      readproof repair experiment.toml --script recorded.toml
    """
    from readproof.cli.console.running import run_command
    from readproof.cli.text.repair import repair_lines, tried_line
    from readproof.orchestrator.repair.repairer import repair as run_repair

    experiment = with_id(experiment_from(file, flags | {"agent": "replay"}))
    display = nullcontext(lambda tried: say(tried_line(tried)))
    return run_command(run_repair, experiment, display, repair_lines, lambda done: FOUND_FAULTS if done.unmended else 0)
