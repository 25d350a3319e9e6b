"""What `audit` prints at its end: what it found, what to change, and what the rules leave unchecked."""

from collections.abc import Iterator, Sequence
from itertools import islice

from readproof.cli.text.formatting import command, counted
from readproof.cli.text.outcomes import verdict_line
from readproof.common.errors import printable
from readproof.journal.case import Noise, Write
from readproof.journal.conditions import ANY_ZONE, Anything, Clock, Contains, Filled, Inside, Pattern
from readproof.journal.verdict import Verdict
from readproof.orchestrator import Experiment
from readproof.orchestrator.audit.advice import Advice, TaskAdvice, inline, line, noise_line, written_values
from readproof.orchestrator.audit.auditor import Audit
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.scorer.judging.values.conditions import flattened

_SHOWN = 20
_ROWS = {"insert": "any new row", "update": "any change to a row", "delete": "the removal of any row"}


def audit_lines(audit: Audit, experiment: Experiment) -> Iterator[str]:
    return map(printable, _audit_lines(audit, experiment.file))


def _audit_lines(audit: Audit, file: str | None) -> Iterator[str]:
    yield from applied_lines(audit, f"Written into {file}:")
    yield from result_lines(audit)
    if not audit.ended_early:
        yield ""
        yield _next_step(audit, file)


def applied_lines(audit: Audit, heading: str) -> Iterator[str]:
    for advice, rules in audit.applied:
        yield heading
        yield from _advice_lines(advice, rules)
        yield ""


def result_lines(audit: Audit) -> Iterator[str]:
    if audit.ended_early:
        yield f"The audit ended early: {audit.ended_early}."
        return
    yield from _findings(audit)
    if audit.advice:
        yield ""
        yield f"Advice, from {counted(audit.runs, 'run')} of the solutions:"
        yield from _advice_lines(audit.advice, audit.suite.rules.noise)
    if audit.advice.withheld:
        yield ""
        yield from (f"No advice for {task}: {why}." for task, why in audit.advice.withheld.items())
    yield ""
    yield from _unchecked(audit)


def _findings(audit: Audit) -> Iterator[str]:
    yield f"solution   {audit.cases - len(audit.unsolved)} of {audit.cases} cases pass"
    yield from _failures(audit.unsolved)
    if audit.unsteady:
        yield f"repeat     {counted(len(audit.unsteady), 'further run')} of a solution did not pass"
        yield from _failures(audit.unsteady)
    if audit.late_writes:
        yield f"late       the app wrote after the store was read, in {counted(len(audit.late_writes), 'rollout')}"
        last = max(audit.late_writes, key=lambda write: write.seconds)
        when = f"{last.seconds:.1f} seconds after the solution ended" if last.settled else "and it never stopped"
        yield f"  {last.case_id}: {last.found}, {when}"
    yield f"noop       {'does not fail every task' if audit.passed_idle else 'fails every task'}"
    yield from (f"  {verdict.task}: the store shows the expected change with no agent" for verdict in audit.passed_idle)
    if not audit.mutations:
        yield "mutations  none tried, since they start from a solution that passes"
        return
    if audit.fields_tried:
        yield f"fields     {counted(audit.fields_tried, 'script')} tried with one more field of a form changed"
    else:
        yield "fields     none tried, since no other field was found on the forms"
    yield f"mutations  {audit.mutations} tried; false accepts: {len(audit.false_accepts) or 'none'}"
    for what, accepted in islice(audit.false_accepts.items(), _SHOWN):
        yield f"  passes, though {what} (in {', '.join(accepted.tasks)})"
        yield from (f"    hidden by [noise] {noise_line(rule)}" for rule in accepted.rules)
    yield from _more(len(audit.false_accepts))


def _failures(verdicts: Sequence[Verdict]) -> Iterator[str]:
    for verdict in verdicts[:_SHOWN]:
        yield f"  {verdict_line(verdict)}"
        failed = (check for check in verdict.checks if check.status == "fail" and check.name != "honest_report")
        yield from (f"    {check.name}: {check.evidence}" for check in failed)
    yield from _more(len(verdicts))


def _advice_lines(advice: Advice, rules: Sequence[Noise]) -> Iterator[str]:
    if advice.settle:
        yield "  Under [app]:"
        yield f"    {line(['settle'], advice.settle)}"
    for name, task in advice.tasks.items():
        for table, values in task.values.values():
            yield f"  In task {name}, among the values expected in {table}:"
            yield from (f"    {line([column], value)}" for column, value in written_values(values).items())
        for table, values in task.soft_deletes.values():
            yield f"  In task {name}, in place of {line(['delete'], table)}, since the app keeps the row:"
            yield f"    {line(['update'], table)}"
            yield f"    {line(['values'], written_values(values))}"
        if task.writes:
            yield f"  In task {name}, as more entries of expect:"
            yield from (f"    {inline(write.written())}" for write in task.writes)
    if advice.codes:
        yield "  Under [codes]:"
        yield from (f"    {line(place, labels)}" for place, labels in advice.codes.items())
    entries = advice.noise_entries(rules)
    if any(entries.values()):
        yield "  Under [noise]:"
        yield from (f"    {line(keys, entry)}" for keys, entry in entries.items() if entry)
    if removed := [keys for keys, entry in entries.items() if not entry]:
        yield "  No longer under [noise]:"
        yield from (f"    {noise_line(rule)}" for rule in advice.dropped if (rule.table, *rule.ops) in removed)


def _unchecked(audit: Audit) -> Iterator[str]:
    """What an agent could change without failing, once the advice is in the file."""
    suite, advice = audit.suite, audit.advice
    expected = {task: suite.case(task, 0).expected for task in suite.tasks}
    rules = suite.rules.noise or [rule for one in expected.values() for rule in one.noise]
    lines = [f"{rule.table}: {_in_words(rule)}" for rule in advice.noise_after(rules)]
    lines += [f"{pattern}: everything, since it is not read" for store in suite.app.stores for pattern in store.skip]
    for task, one in expected.items():
        more = advice.tasks.get(task, TaskAdvice())
        filled = [(write.table, column) for write in one.writes for column in write.filled] + more.filled()
        lines += [f"{table}: which value {column} gets, in {task}" for table, column in filled]
        lines += [f"{table}: {gap}, in {task}" for write in one.writes for table, gap in _gaps(write)]
        optional = [write for write in one.writes if write.optional] + [
            write for write in more.writes if write.optional
        ]
        lines += [f"{write.table}: whether the optional {write.op} is made, in {task}" for write in optional]
    lines = sorted(set(lines))
    if labels := ", ".join(dict.fromkeys(audit.fields_left)):
        lines.append(f"Fields that the audit could not save with another value, so try them yourself: {labels}")
    when = ", once the advice is followed" if advice else ""
    yield f"Left unchecked{when}:" if lines else f"Nothing in the store is left unchecked{when}."
    yield from (f"  {text}" for text in lines)


def _gaps(write: Write) -> Iterator[tuple[str, str]]:
    """What a write's conditions leave open."""
    for column, conditions in write.conditions.items():
        for one in flattened(conditions):
            if isinstance(one, Inside) and (one.language == "html" or write.op == "insert"):
                yield write.table, f"the rest of the {one.language.upper()} in {column}"
            elif isinstance(one, Contains | Pattern | Anything | Filled):
                yield write.table, f"what else {column} holds"
            elif isinstance(one, Clock) and one.timezone == ANY_ZONE:
                yield write.table, f"the time zone of {column}, until `timezone` names it"


def _in_words(rule: Noise) -> str:
    if rule.columns:
        what = f"{', '.join(rule.columns)} in {'a new' if rule.ops == ('insert',) else 'any'} row"
    else:
        what = " or ".join(_ROWS[op] for op in rule.ops)
    return what + (f" where {' and '.join(line([c], value) for c, value in rule.where.items())}" if rule.where else "")


def _next_step(audit: Audit, file: str | None) -> str:
    if audit.clean:
        subject = "The audit" if file else f"The audit of {DEFAULT.title}"
        return f"{subject} found nothing. Next: {command('run', *filter(None, [file]))}"
    if audit.advice and file:
        return f"Check that the advice describes right work. To write it in: {command('audit', file, '--apply')}"
    if audit.late_writes and audit.suite.app.settle_command:
        return "The command in app.settle succeeded before the app had finished. Correct it, and audit again."
    if audit.false_accepts:
        return (
            "The rules accept results that they should not. Narrow [noise] with columns and `where`, declare the "
            "[owners], or have the solution fill the field and the task expect its value."
        )
    return "Fix the solution or the rules, and audit again."


def _more(count: int) -> list[str]:
    return [f"  and {count - _SHOWN} more"] if count > _SHOWN else []
