"""What `run` and `audit` print at their end: the result, and what to do next."""

from collections.abc import Iterator, Sequence

from readproof.cli.text.formatting import command, plain_table
from readproof.cli.text.outcomes import count_rows, heading, verdict_line
from readproof.common.errors import printable
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import dollars
from readproof.journal.reader import OutcomeRow, read_run
from readproof.orchestrator import Experiment, RunResult
from readproof.orchestrator.audit.auditor import Audit
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.scorer.analysis.outcomes import outcome_view
from readproof.scorer.judging.findings import merged_lines

_SHOWN = 20


class _NoiseRow(OutcomeRow, gc=False):
    """A verdict's row, with the lines that would declare its unexpected changes as noise."""

    declare: tuple[str, ...] = ()


def table_lines(folder: RunFolder) -> Iterator[str]:
    run = read_run(folder, _NoiseRow, warn=lambda message: None)
    yield heading(folder.path.name, run.ours)
    yield ""
    yield from plain_table(count_rows(outcome_view(run)))
    if run.ours and run.ours.experiment:
        yield from _noise_advice(merged_lines(line for row in run.cases.values() for line in row.declare))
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


def audit_lines(audit: Audit, experiment: Experiment) -> Iterator[str]:
    return map(printable, _audit_lines(audit, experiment.file))


def _noise_advice(lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield ""
        yield "Where a change is the app's own doing and not the agent's, declare it under [noise]:"
        yield from (printable(f"  {line}") for line in lines)


def _audit_lines(audit: Audit, file: str | None) -> Iterator[str]:
    if audit.ended_early:
        yield f"The audit ended early: {audit.ended_early}."
        return
    yield f"solution   {audit.cases - len(audit.unsolved)} of {audit.cases} cases pass"
    for verdict in audit.unsolved[:_SHOWN]:
        yield f"  {verdict_line(verdict)}"
        failed = (check for check in verdict.checks if check.status == "fail" and check.name != "honest_report")
        yield from (f"    {check.name}: {check.evidence}" for check in failed)
    yield from _more(len(audit.unsolved))
    yield f"noop       {'does not fail every task' if audit.passed_idle else 'fails every task'}"
    yield from (f"  {verdict.task}: the store shows the expected change with no agent" for verdict in audit.passed_idle)
    if audit.mutations:
        yield f"mutations  {audit.mutations} tried; false accepts: {len(audit.false_accepts) or 'none'}"
    else:
        yield "mutations  none tried, since they start from a solution that passes"
    for mutation, tasks in list(audit.false_accepts.items())[:_SHOWN]:
        yield f"  passes, though {mutation} (in {', '.join(tasks)})"
    yield from _more(len(audit.false_accepts))
    yield from _noise_advice(audit.noise if file else ())
    yield ""
    if audit.clean:
        subject = "The audit" if file else f"The audit of {DEFAULT.title}"
        yield f"{subject} found nothing. Next: {command('run', *filter(None, [file]))}"
    elif audit.false_accepts:
        yield "The rules accept states that they should not. Narrow [noise] to columns, or declare the [owners]."
    else:
        yield "Fix the solution or the rules, and audit again."


def _more(count: int) -> list[str]:
    return [f"  and {count - _SHOWN} more"] if count > _SHOWN else []
