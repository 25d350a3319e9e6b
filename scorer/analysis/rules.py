"""Holding a run to a policy. A rule without enough evidence is indeterminate, never a pass."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct
from msgspec.structs import replace

from readproof.journal.reader import Run, VerdictRow
from readproof.scorer.analysis.compare import compare
from readproof.scorer.analysis.policy import (
    CheckRate,
    NoRegression,
    PassRate,
    PolicyError,
    RequiredChecks,
    Requirements,
    Severity,
)

RuleStatus = Literal["pass", "fail", "indeterminate"]

LISTED_CASES = 20

_DENOMINATORS = {"graded": ("PASS", "FAIL"), "graded_with_partial": ("PASS", "FAIL", "PARTIAL")}


class RuleResult(Struct, frozen=True, omit_defaults=True):
    id: str
    status: RuleStatus
    reason: str | None = None
    observed: float | None = None
    threshold: float | None = None
    count: int | None = None
    denominator: int | None = None
    case_ids: tuple[str, ...] = ()


def overall(statuses: Iterable[RuleStatus]) -> RuleStatus:
    seen = set(statuses)
    return "fail" if "fail" in seen else "indeterminate" if "indeterminate" in seen else "pass"


def evaluate(policy: Requirements, run: Run[Any], baseline: Run[Any] | None) -> Iterator[RuleResult]:
    rows: Collection[VerdictRow] = run.cases.values()
    if policy.minimum_cases is not UNSET:
        result = RuleResult("minimum_cases", "pass", observed=len(rows), threshold=policy.minimum_cases)
        yield result if len(rows) >= policy.minimum_cases else _not_passed(result, "fail", "too_few_cases")
    for status, threshold in sorted(policy.maximum_status_rate.items()):
        yield _status_rate(status, threshold, rows)
    if policy.minimum_pass_rate is not UNSET:
        yield _pass_rate(policy.minimum_pass_rate, rows)
    for index, required in enumerate(policy.required_checks):
        yield _required(f"required_checks[{index}]", required, rows)
    for index, rate in enumerate(policy.check_minimum_rate):
        yield _check_rate(f"check_minimum_rate[{index}]", rate, rows)
    if policy.no_regression is not UNSET:
        if baseline is None:
            raise PolicyError("missing_baseline", "the policy has a no_regression rule, which needs --baseline")
        yield _no_regression(policy.no_regression, baseline, run)


def _not_passed(result: RuleResult, status: RuleStatus, reason: str, cases: Iterable[str] = ()) -> RuleResult:
    return replace(result, status=status, reason=reason, case_ids=tuple(heapq.nsmallest(LISTED_CASES, cases)))


def _blaming(result: RuleResult, severity: Severity, reason: str, cases: Collection[str]) -> RuleResult:
    if not cases or severity == "ignore":
        return result
    return _not_passed(replace(result, count=len(cases)), severity, reason, cases)


def _status_rate(status: str, threshold: float, rows: Collection[VerdictRow]) -> RuleResult:
    result = RuleResult(f"maximum_status_rate.{status}", "pass", threshold=threshold)
    if not rows:
        return _not_passed(result, "indeterminate", "no_cases")
    cases = [row.case_id for row in rows if row.status == status]
    rate = len(cases) / len(rows)
    result = replace(result, observed=rate, count=len(cases), denominator=len(rows))
    return result if rate <= threshold else _not_passed(result, "fail", "status_rate_exceeded", cases)


def _pass_rate(rule: PassRate, rows: Collection[VerdictRow]) -> RuleResult:
    counted = [row for row in rows if rule.denominator == "all" or row.status in _DENOMINATORS[rule.denominator]]
    others = [row.case_id for row in counted if row.status != "PASS"]
    passed = len(counted) - len(others)
    result = RuleResult("minimum_pass_rate", "pass", threshold=rule.threshold, count=passed, denominator=len(counted))
    if not counted:
        return _not_passed(result, "indeterminate", "no_graded_cases")
    return _at_least(result, passed / len(counted), rule.threshold, "pass_rate_below_threshold", others)


def _at_least(result: RuleResult, rate: float, threshold: float, reason: str, cases: Iterable[str]) -> RuleResult:
    result = replace(result, observed=rate)
    return result if rate >= threshold else _not_passed(result, "fail", reason, cases)


def _statuses(row: VerdictRow, name: str) -> list[str]:
    """What an ERROR case recorded on its way down is no measurement."""
    return [] if row.status == "ERROR" else [mark.status for mark in row.marks if mark.name == name]


def _required(name: str, rule: RequiredChecks, rows: Collection[VerdictRow]) -> RuleResult:
    scope = [row for row in rows if rule.groups is UNSET or row.group in rule.groups]
    result = RuleResult(name, "pass", count=0, denominator=len(scope))
    if not scope:
        return _not_passed(result, "indeterminate", "no_cases_in_scope")
    failed, lacking, measured = [], [], False
    for row in scope:
        seen = {status for check in rule.names for status in _statuses(row, check)[-1:] or ["unmeasured"]}
        measured = measured or seen != {"unmeasured"}
        if "fail" in seen:
            failed.append(row.case_id)
        elif "unmeasured" in seen:
            lacking.append(row.case_id)
    if failed:
        return _blaming(result, "fail", "required_check_failed", failed)
    if not measured and rule.on_unmeasured != "fail":
        return _blaming(result, "indeterminate", "no_measurements", lacking)
    return _blaming(result, rule.on_unmeasured, "required_check_unmeasured", lacking)


def _check_rate(name: str, rule: CheckRate, rows: Collection[VerdictRow]) -> RuleResult:
    seen = [(row.case_id, status) for row in rows for status in _statuses(row, rule.name)]
    failed = [case_id for case_id, status in seen if status == "fail"]
    ok = sum(status == "ok" for _, status in seen)
    measured = ok + len(failed)
    result = RuleResult(name, "pass", threshold=rule.threshold, count=ok, denominator=measured)
    if measured < rule.minimum_measured:
        return _not_passed(result, "indeterminate", "insufficient_measurements")
    return _at_least(result, ok / measured, rule.threshold, "check_rate_below_threshold", set(failed))


def _no_regression(rule: NoRegression, baseline: Run[Any], run: Run[Any]) -> RuleResult:
    result = RuleResult("no_regression", "pass")
    comparison = compare(baseline, run, allow_drift=rule.allow_corpus_drift)
    if comparison.refused or not comparison.shared:
        return _not_passed(result, "indeterminate", "corpus_drift" if comparison.refused else "no_shared_cases")
    if regressed := comparison.moved("regressed"):
        return _blaming(result, "fail", "regression", regressed)
    shared = baseline.cases.keys() & run.cases.keys()
    if not any(_measured_in_both(baseline.cases[case_id], run.cases[case_id]) for case_id in shared):
        return _blaming(result, "indeterminate", "no_measurements", shared)
    findings = [
        _blaming(result, rule.on_inconclusive, "inconclusive", comparison.moved("inconclusive")),
        _blaming(result, rule.on_missing_cases, "missing_cases", comparison.only_in_base),
    ]
    worst = overall(finding.status for finding in findings)
    return next(finding for finding in findings if finding.status == worst)


def _measured_in_both(old: VerdictRow, new: VerdictRow) -> bool:
    if "ERROR" in (old.status, new.status):
        return False
    if {old.status, new.status} <= {"PASS", "FAIL"}:
        return True
    olds, news = ({mark.name: mark.status for mark in row.marks} for row in (old, new))
    return any("unmeasured" not in (olds[name], news[name]) for name in olds.keys() & news.keys())
