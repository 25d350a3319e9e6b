"""What `report` and `compare` print. CI jobs read these lines, so their form is fixed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from readproof.cli.text.formatting import markdown, markdown_table
from readproof.journal.verdict import STATUSES
from readproof.scorer.analysis.compare import MOVEMENTS, Comparison
from readproof.scorer.analysis.rules import RuleResult, overall
from readproof.scorer.analysis.summary import Summary, graded

_LABELS = {movement: movement.replace("_", " ") for movement in MOVEMENTS}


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


def comparison_lines(result: Comparison, *, as_markdown: bool) -> Iterator[str]:
    text = cache(markdown) if as_markdown else str
    if result.refused:
        yield f"refused: {_refusal(text(result.base_corpus), text(result.head_corpus))}"
        return
    if result.drift:
        yield f"corpus drift: base {text(result.base_corpus)} vs head {text(result.head_corpus)}; shared cases only"
    moved = ", ".join(f"{label} {len(result.cases[movement])}" for movement, label in _LABELS.items())
    yield (
        f"cases: {moved}, unchanged {result.unchanged_cases}, "
        f"only in base {len(result.only_in_base)}, only in head {len(result.only_in_head)}"
    )
    if as_markdown:
        rows = [(name, *(counts[movement] for movement in MOVEMENTS)) for name, counts in result.by_check()]
        yield ""
        yield from markdown_table([("check", *_LABELS.values()), *rows])
    else:
        for name, counts in result.by_check():
            yield f"  {name:24} " + "  ".join(f"{label} {counts[movement]:3}" for movement, label in _LABELS.items())
    for movement, moves in result.checks.items():
        if moves:
            yield f"\n{movement} ({len(moves)}):"
            yield "\n".join(f"  {text(m.case_id)}  {text(m.check)}: {m.base} -> {m.head}" for m in moves)
    yield f"\nexit {result.exit_code}"


def comparison_document(result: Comparison) -> dict[str, Any]:
    return {
        "status": "refused" if result.refused else "ok",
        "reason": _refusal(result.base_corpus, result.head_corpus) if result.refused else None,
        "corpus": {"base": result.base_corpus or None, "head": result.head_corpus or None, "drift": result.drift},
        "cases": {
            **msgspec.to_builtins(result.cases),
            "unchanged": result.unchanged_cases,
            "only_in_base": result.only_in_base,
            "only_in_head": result.only_in_head,
        },
        "checks": {
            **msgspec.to_builtins(result.checks),
            "unchanged": result.unchanged_checks,
        },
        "by_check": [
            {"name": name, **{movement: counts[movement] for movement in MOVEMENTS}}
            for name, counts in result.by_check()
        ],
        "exit_code": result.exit_code,
    }


def _refusal(base: str, head: str) -> str:
    return (
        f"corpus versions differ ({base} vs {head}); a pass rate is only comparable within one corpus. "
        "Pass allow_corpus_drift to compare the shared case ids anyway."
    )
