"""`show`, which prints one rollout."""

import click

from readproof.cli.console import output
from readproof.cli.options.shared import runs_option
from readproof.cli.text.steps import rollout_lines
from readproof.common.errors import InputError, nearest
from readproof.common.files import read_json
from readproof.journal.case import Case
from readproof.journal.folder import RunFolder
from readproof.journal.reader import FullRow, Run, read_run
from readproof.journal.steps import read_steps

_MOST_LISTED = 8


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("case", metavar="CASE")
@runs_option
@click.option("--attempt", type=int, metavar="N", help="Which rollout of the case.  [default: the one that counts]")
def show(run_id: str, case: str, runs: str, attempt: int | None) -> None:
    """Print a rollout's steps, and its screens as the agent saw them.

    CASE is a case's id, or the name of a task that has one case in the run.

    \b
    Example:
      readproof show nightly add-visit@0
    """
    run = read_run(RunFolder.find(runs, run_id), FullRow, output.warn)
    if run.ours is None:
        raise InputError(f"another tool wrote run {run_id!r}, so it has no steps to show")
    case_id = _case_id(run, case.encode(errors="replace").decode())
    attempts = _attempts(run.folder, case_id)
    if not attempts:
        raise InputError(f"run {run_id!r} holds no rollout of {case_id}")
    counting = run.cases.get(case_id)
    if attempt is None:
        attempt = counting.attempt if counting and counting.attempt in attempts else attempts[-1]
    if attempt not in attempts:
        raise InputError(f"{case_id} has no attempt {attempt}; it has {', '.join(map(str, attempts))}")
    verdicts = (row for row in (counting, *run.earlier) if row and (row.case_id, row.attempt) == (case_id, attempt))
    rollout = run.folder.rollout(case_id, attempt)
    output.show(rollout_lines(read_json(rollout.case, Case), attempt, read_steps(rollout), next(verdicts, None)))


def _attempts(folder: RunFolder, case_id: str) -> list[int]:
    files = folder.rollout(case_id, 1).path.parent.glob("*/case.json")
    return sorted(int(file.parent.name) for file in files if file.parent.name.isdecimal())


def _case_id(run: Run[FullRow], asked: str) -> str:
    if asked in run.cases or _attempts(run.folder, asked):
        return asked
    of_task = [row.case_id for row in run.cases.values() if row.task == asked]
    if len(of_task) == 1:
        return of_task[0]
    known = sorted(of_task or run.cases)
    listed = ", ".join(known[:_MOST_LISTED]) + (", ..." if len(known) > _MOST_LISTED else "")
    if of_task:
        raise InputError(f"task {asked!r} has {len(of_task)} cases in this run; name one: {listed}")
    hint = nearest(asked, known) or (f"; it has {listed}" if known else "")
    raise InputError(f"run {run.folder.path.name!r} has no case {asked!r}{hint}")
