"""What `report` prints of a run and of a policy. CI jobs read these lines, so their form is fixed."""

import json
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from readproof.journal.verdict import STATUSES
from readproof.scorer.analysis.rules import RuleResult, overall
from readproof.scorer.analysis.summary import Summary, graded


def summary_lines(summary: Summary) -> Iterator[str]:
    statuses = summary.statuses
    passed, cases = statuses["PASS"], statuses.total()
    yield (
        f"PASS {passed} of {graded(statuses)} graded "
        f"({passed} of {graded(statuses) + statuses['PARTIAL']} counting partial), "
        f"{cases - graded(statuses)} not graded, {cases} cases"
        + (f", {summary.ruled} checks ruled" if summary.ruled else "")
    )
    for group, counts in summary.groups.items():
        cells = "  ".join(f"{status} {counts[status]:3}" for status in STATUSES)
        yield f"  {group or '(no group)':12} {cells}  ({graded(counts)} of {counts.total()} graded)"
    yield ""
    yield "checks, worst first:"
    for check in summary.checks:
        rate = "unmeasured" if check.rate is None else f"{check.rate * 100:5.1f}% ({check.ok} of {check.measured})"
        yield f"  {check.name:24} {rate}" + (f", {check.unmeasured} unmeasured" if check.unmeasured else "")


def note_lines(notes: Iterable[str]) -> list[str]:
    return [f"ruling note: {note}" for note in notes]


def policy_exit_code(rules: Sequence[RuleResult]) -> int:
    return 0 if overall(rule.status for rule in rules) == "pass" else 2


def policy_lines(rules: Sequence[RuleResult]) -> Iterator[str]:
    yield f"readproof harness policy: {overall(rule.status for rule in rules)} (exit {policy_exit_code(rules)})"
    for rule in rules:
        yield f"  {rule.id}: {'; '.join([rule.status, *rule_details(rule)])}"


def rule_details(rule: RuleResult) -> Iterator[str]:
    if rule.reason:
        yield f"reason {rule.reason}"
    for label, value in (("observed", rule.observed), ("threshold", rule.threshold)):
        if value is not None:
            yield f"{label} {value}" if isinstance(value, int) else f"{label} {value:.4g}"
    if rule.count is not None:
        yield f"{rule.count} cases" if rule.denominator is None else f"{rule.count} of {rule.denominator}"
    if rule.case_ids:
        yield f"cases {', '.join(rule.case_ids)}"


def policy_json(rules: Sequence[RuleResult], cases: int) -> str:
    status = overall(rule.status for rule in rules)
    return _line(status=status, exit_code=policy_exit_code(rules), cases=cases, rules=msgspec.to_builtins(rules))


def policy_error_json(code: str) -> str:
    return _line(status="error", exit_code=1, error=code, rules=[])


def _line(**fields: object) -> str:
    return json.dumps({"schema_version": "1", "kind": "harness", **fields}, sort_keys=True, separators=(",", ":"))
