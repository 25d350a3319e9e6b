"""What `run` prints at its end: the result, and what to do next."""

from collections.abc import Iterator

from readproof.cli.text.formatting import command, plain_table
from readproof.cli.text.outcomes import count_rows, heading
from readproof.common.errors import printable
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import dollars
from readproof.journal.outcomes import HARMFUL
from readproof.journal.reader import OutcomeRow, read_run
from readproof.orchestrator import Experiment, RunResult
from readproof.scorer.analysis.outcomes import outcome_view


def table_lines(folder: RunFolder) -> Iterator[str]:
    run = read_run(folder, OutcomeRow, warn=lambda message: None)
    yield heading(folder.path.name, run.ours)
    yield ""
    yield from plain_table(count_rows(outcome_view(run)))
    # What a rollout wrote is no ground for a rule unless the rollout is known to be right, and only a solution is.
    if run.ours and run.ours.experiment and any(row.known_outcome in HARMFUL for row in run.cases.values()):
        yield ""
        yield f"If right work was judged wrong, test the rules: {command('audit', run.ours.experiment)}"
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
