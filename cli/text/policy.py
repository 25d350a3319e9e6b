"""What `report --policy` prints. CI jobs read it, so its form is fixed."""

import json
from collections.abc import Iterator, Sequence

import msgspec

from readproof.scorer.analysis.rules import RuleResult, overall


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
