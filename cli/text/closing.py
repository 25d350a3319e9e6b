"""What `run` prints at its end: outcomes by task, and what to do next."""

from collections.abc import Iterator

from readproof.cli.output import command
from readproof.cli.text.outcomes import count_rows, heading
from readproof.cli.text.tables import plain_table
from readproof.orchestrator import Experiment, RunResult
from readproof.scorer.analysis.outcomes import outcome_view
from readproof.scorer.errors import printable
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.ledger import dollars
from readproof.scorer.journal.reader import read_run
from readproof.scorer.journal.rows import OutcomeRow


def closing_lines(result: RunResult, experiment: Experiment) -> Iterator[str]:
    run = read_run(RunFolder(result.path), OutcomeRow, warn=lambda message: None)
    view = outcome_view(run)
    yield heading(result.run_id, run.ours)
    yield ""
    yield from plain_table(count_rows(view))
    yield ""
    if result.spent_usd is not None:
        yield f"Spent {dollars(result.spent_usd)} of {dollars(experiment.max_spend)}."
    if result.ended_early:
        yield printable(f"Ended early, with {result.graded} of {result.planned} cases graded: {result.ended_early}.")
        more = " and a higher --max-spend" if result.cap_reached else ""
        yield f"Next: run the same command with --run-id {result.run_id}{more} to go on."
    else:
        view_flag = "--outcomes" if view.all.right == view.all.cases else "--failures"
        yield f"Next: {command('report', result.run_id, view_flag, runs=result.path.parent)}"
