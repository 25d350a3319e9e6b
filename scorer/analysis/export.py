"""A run as the one JSON document that `redcrown push` uploads."""

import statistics
from collections import Counter
from typing import Any

from readproof.journal.reader import FullRow, Run, number

_QUALITY = {"PASS": 1.0, "FAIL": 0.0}
_FAILURE_KINDS = {"FAIL": "wrong", "BLOCKED": "ungraded", "ERROR": "error"}
_CANDIDATE = "sut"


def export(run: Run[FullRow], *, name: str, label: str, quality_bar: float, task_summary: str) -> dict[str, Any]:
    return {
        "name": name,
        "objective": "quality",
        "quality_metric": "checks",
        "quality_bar": quality_bar,
        "report_metrics": ["checks"],
        "reference_source": "labels",
        "step": {
            "id": "harness",
            "name": "regression harness",
            "incumbent_candidate_id": _CANDIDATE,
            "candidate_order": [_CANDIDATE],
        },
        "candidates": [_candidate(run, label)],
        "task_summary": task_summary,
        "source": "external harness",
        "generated_at": None,
    }


def _candidate(run: Run[FullRow], label: str) -> dict[str, Any]:
    verdicts = run.cases.values()
    statuses = Counter(verdict.status for verdict in verdicts)
    scored = statuses["PASS"] + statuses["FAIL"]
    ungraded = statuses["BLOCKED"] + statuses["PARTIAL"]
    failures = {"wrong": statuses["FAIL"], "ungraded": ungraded, "error": statuses["ERROR"]}
    costs = [cost for verdict in verdicts if (cost := number(verdict.cost_usd)) is not None]
    times = [ms for verdict in verdicts if verdict.status != "ERROR" and (ms := number(verdict.elapsed_ms)) is not None]
    return {
        "id": _CANDIDATE,
        "label": label,
        "provider": "harness",
        "model": label,
        "kind": "single",
        "source_revision": f"{run.commit}@{run.corpus_version}",
        "mean_quality": statuses["PASS"] / scored if scored else None,
        "total_cost_usd": round(sum(costs), 6) if verdicts and len(costs) == len(verdicts) else None,
        "mean_latency_ms": float(statistics.mean(times)) if times else 0.0,
        "latency_known": bool(times),
        "n_scored": scored,
        "n_errors": statuses["ERROR"],
        "ungraded_count": ungraded,
        "failure_breakdown": {kind: count for kind, count in failures.items() if count},
        "is_incumbent": False,
        "items": [_item(verdict) for verdict in verdicts],
    }


def _item(verdict: FullRow) -> dict[str, Any]:
    unexplained = "harness recorded ERROR with no message" if verdict.status == "ERROR" else None
    return {
        "item_id": verdict.case_id,
        "output": None,
        "quality": _QUALITY.get(verdict.status),
        "quality_scores": {},
        "cost_usd": _real(verdict.cost_usd),
        "latency_ms": _real(verdict.elapsed_ms),
        "error": str(verdict.error) if verdict.error else unexplained,
        "truncated": False,
        "refused": False,
        **dict.fromkeys(("judge", "findings", "pin_refusal", "execution_observation")),
        "failure_kind": _FAILURE_KINDS.get(verdict.status),
        **dict.fromkeys(("quality_by_pass", "spread", "other_passes")),
        "checks": [
            {"name": check.name, "status": check.status, "evidence": check.evidence, "ruled": check.ruled}
            for check in verdict.checks or ()
        ],
        "harness_status": verdict.status,
    }


def _real(value: object) -> float | None:
    known = number(value)
    return None if known is None else float(known)
