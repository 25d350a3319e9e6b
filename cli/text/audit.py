"""What `audit` prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from readproof.cli.console.output import command
from readproof.common.errors import printable
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.audit import Audit

_SHOWN = 20


def audit_lines(audit: Audit, experiment: Experiment, file: Path | None) -> Iterator[str]:
    yield from map(printable, _lines(audit, file))


def noise_advice(lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield ""
        yield "Where a change is the app's own doing and not the agent's, declare it under [noise]:"
        yield from (printable(f"  {line}") for line in lines)


def _lines(audit: Audit, file: Path | None) -> Iterator[str]:
    if audit.ended_early:
        yield f"The audit ended early: {audit.ended_early}."
        return
    yield f"solution   {audit.cases - len(audit.unsolved)} of {audit.cases} cases pass"
    for verdict in audit.unsolved[:_SHOWN]:
        yield f"  {verdict.case_id}: {verdict.outcome}" + f" ({verdict.detail})" * bool(verdict.detail)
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
    yield from noise_advice(audit.noise if file else ())
    yield ""
    if audit.clean:
        yield f"The audit{'' if file else ' of MockMed'} found nothing. Next: {command('run', *filter(None, [file]))}"
    elif audit.false_accepts:
        yield "The rules accept states that they should not. Narrow [noise] to columns, or declare the [owners]."
    else:
        yield "Mend the solution or the rules, and audit again."


def _more(count: int) -> list[str]:
    return [f"  and {count - _SHOWN} more"] * (count > _SHOWN)
