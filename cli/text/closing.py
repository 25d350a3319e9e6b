"""What `run` prints at its end: outcomes by task, and what to do next."""

from collections.abc import Iterator

from readproof.cli.console.output import command
from readproof.cli.text.audit import noise_advice
from readproof.cli.text.outcomes import count_rows, heading
from readproof.cli.text.tables import plain_table
from readproof.common.errors import printable
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import dollars
from readproof.journal.reader import OutcomeRow, read_run
from readproof.orchestrator import Experiment, RunResult
from readproof.scorer.analysis.outcomes import outcome_view
from readproof.scorer.judging.declarations import merged_lines


class DeclaringRow(OutcomeRow, gc=False):
    declare: tuple[str, ...] = ()


def table_lines(folder: RunFolder) -> Iterator[str]:
    run = read_run(folder, DeclaringRow, warn=lambda message: None)
    yield heading(folder.path.name, run.ours)
    yield ""
    yield from plain_table(count_rows(outcome_view(run)))
    if run.ours and run.ours.experiment:
        yield from noise_advice(merged_lines(line for row in run.cases.values() for line in row.declare))
    yield ""


def closing_lines(result: RunResult, experiment: Experiment) -> Iterator[str]:
    yield from table_lines(RunFolder(result.path))
    if result.spent_usd is not None:
        yield f"Spent {dollars(result.spent_usd)} of {dollars(experiment.max_spend)}."
    if result.ended_early:
        yield printable(f"Ended early, with {result.graded} of {result.planned} cases graded: {result.ended_early}.")
        more = " and a higher --max-spend" if result.cap_reached else ""
        yield f"Next: run the same command with --run-id {result.run_id}{more} to go on."
    else:
        view_flag = "--outcomes" if result.right == result.planned else "--failures"
        yield f"Next: {command('report', result.run_id, view_flag, runs=result.path.parent)}"
