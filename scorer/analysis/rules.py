"""Holding a run to a policy. A rule without enough evidence is indeterminate, never a pass."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct
from msgspec.structs import replace

from readproof.journal.reader import Run, VerdictRow
from readproof.journal.verdict import STATUSES
from readproof.scorer.analysis import policy
from readproof.scorer.analysis.compare import compare

RuleStatus = Literal["pass", "fail", "indeterminate"]

LISTED_CASES = 20

_DENOMINATORS = {"all": STATUSES, "graded": ("PASS", "FAIL"), "graded_with_partial": ("PASS", "FAIL", "PARTIAL")}


class RuleResult(Struct, frozen=True, omit_defaults=True):
    """How a run fared under one rule of a policy."""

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


def evaluate(rules: policy.Requirements, run: Run[Any], baseline: Run[Any] | None) -> Iterator[RuleResult]:
    verdicts: Collection[VerdictRow] = run.cases.values()
    if rules.minimum_cases is not UNSET:
        result = RuleResult("minimum_cases", "pass", observed=len(verdicts), threshold=rules.minimum_cases)
        yield result if len(verdicts) >= rules.minimum_cases else _not_passed(result, "fail", "too_few_cases")
    for status, threshold in sorted(rules.maximum_status_rate.items()):
        yield _status_rate(status, threshold, verdicts)
    if rules.minimum_pass_rate is not UNSET:
        yield _pass_rate(rules.minimum_pass_rate, verdicts)
    for index, required in enumerate(rules.required_checks):
        yield _required(f"required_checks[{index}]", required, verdicts)
    for index, rate in enumerate(rules.check_minimum_rate):
        yield _check_rate(f"check_minimum_rate[{index}]", rate, verdicts)
    if rules.no_regression is not UNSET:
        if baseline is None:
            raise policy.PolicyError("missing_baseline", "the policy has a no_regression rule, which needs --baseline")
        yield _no_regression(rules.no_regression, baseline, run)


def _not_passed(result: RuleResult, status: RuleStatus, reason: str, cases: Iterable[str] = ()) -> RuleResult:
    return replace(result, status=status, reason=reason, case_ids=tuple(heapq.nsmallest(LISTED_CASES, cases)))


def _with_cases(result: RuleResult, severity: policy.Severity, reason: str, cases: Collection[str]) -> RuleResult:
    if not cases or severity == "ignore":
        return result
    return _not_passed(replace(result, count=len(cases)), severity, reason, cases)


def _status_rate(status: str, threshold: float, verdicts: Collection[VerdictRow]) -> RuleResult:
    result = RuleResult(f"maximum_status_rate.{status}", "pass", threshold=threshold)
    if not verdicts:
        return _not_passed(result, "indeterminate", "no_cases")
    cases = [verdict.case_id for verdict in verdicts if verdict.status == status]
    rate = len(cases) / len(verdicts)
    result = replace(result, observed=rate, count=len(cases), denominator=len(verdicts))
    return result if rate <= threshold else _not_passed(result, "fail", "status_rate_exceeded", cases)


def _pass_rate(rule: policy.PassRate, verdicts: Collection[VerdictRow]) -> RuleResult:
    counted = [verdict for verdict in verdicts if verdict.status in _DENOMINATORS[rule.denominator]]
    others = [verdict.case_id for verdict in counted if verdict.status != "PASS"]
    passed = len(counted) - len(others)
    result = RuleResult("minimum_pass_rate", "pass", threshold=rule.threshold, count=passed, denominator=len(counted))
    if not counted:
        return _not_passed(result, "indeterminate", "no_graded_cases")
    return _at_least(result, passed / len(counted), rule.threshold, "pass_rate_below_threshold", others)


def _at_least(result: RuleResult, rate: float, threshold: float, reason: str, cases: Iterable[str]) -> RuleResult:
    result = replace(result, observed=rate)
    return result if rate >= threshold else _not_passed(result, "fail", reason, cases)


def _statuses(verdict: VerdictRow, name: str) -> list[str]:
    """What an ERROR case recorded on its way down is no measurement."""
    return [] if verdict.status == "ERROR" else [check.status for check in verdict.results if check.name == name]


def _required(name: str, rule: policy.RequiredChecks, verdicts: Collection[VerdictRow]) -> RuleResult:
    scope = [verdict for verdict in verdicts if rule.groups is UNSET or verdict.group in rule.groups]
    result = RuleResult(name, "pass", count=0, denominator=len(scope))
    if not scope:
        return _not_passed(result, "indeterminate", "no_cases_in_scope")
    failed, lacking, measured = [], [], False
    for verdict in scope:
        seen = {status for check in rule.names for status in _statuses(verdict, check)[-1:] or ["unmeasured"]}
        measured = measured or seen != {"unmeasured"}
        if "fail" in seen:
            failed.append(verdict.case_id)
        elif "unmeasured" in seen:
            lacking.append(verdict.case_id)
    if failed:
        return _with_cases(result, "fail", "required_check_failed", failed)
    if not measured and rule.on_unmeasured != "fail":
        return _with_cases(result, "indeterminate", "no_measurements", lacking)
    return _with_cases(result, rule.on_unmeasured, "required_check_unmeasured", lacking)


def _check_rate(name: str, rule: policy.CheckRate, verdicts: Collection[VerdictRow]) -> RuleResult:
    seen = [(verdict.case_id, status) for verdict in verdicts for status in _statuses(verdict, rule.name)]
    failed = [case_id for case_id, status in seen if status == "fail"]
    ok = sum(status == "ok" for _, status in seen)
    measured = ok + len(failed)
    result = RuleResult(name, "pass", threshold=rule.threshold, count=ok, denominator=measured)
    if measured < rule.minimum_measured:
        return _not_passed(result, "indeterminate", "insufficient_measurements")
    return _at_least(result, ok / measured, rule.threshold, "check_rate_below_threshold", set(failed))


def _no_regression(rule: policy.NoRegression, baseline: Run[Any], run: Run[Any]) -> RuleResult:
    result = RuleResult("no_regression", "pass")
    comparison = compare(baseline, run, allow_drift=rule.allow_corpus_drift)
    if comparison.refused or not comparison.shared:
        return _not_passed(result, "indeterminate", "corpus_drift" if comparison.refused else "no_shared_cases")
    if regressed := comparison.moved("regressed"):
        return _with_cases(result, "fail", "regression", regressed)
    shared = baseline.cases.keys() & run.cases.keys()
    if not any(_measured_in_both(baseline.cases[case_id], run.cases[case_id]) for case_id in shared):
        return _with_cases(result, "indeterminate", "no_measurements", shared)
    findings = [
        _with_cases(result, rule.on_inconclusive, "inconclusive", comparison.moved("inconclusive")),
        _with_cases(result, rule.on_missing_cases, "missing_cases", comparison.only_in_base),
    ]
    worst = overall(finding.status for finding in findings)
    return next(finding for finding in findings if finding.status == worst)


def _measured_in_both(old: VerdictRow, new: VerdictRow) -> bool:
    if "ERROR" in (old.status, new.status):
        return False
    if {old.status, new.status} <= {"PASS", "FAIL"}:
        return True
    olds, news = ({check.name: check.status for check in verdict.results} for verdict in (old, new))
    return any("unmeasured" not in (olds[name], news[name]) for name in olds.keys() & news.keys())
