"""What a search leaves for people: its conclusion, the best harness, the diff, and every candidate."""

import re
import shutil
from collections.abc import Sequence

from readproof.common.files import save
from readproof.orchestrator.search.evaluator import Evaluator
from readproof.orchestrator.search.output.folder import (
    ExplorationResult,
    HeldOutResult,
    Lineage,
    ScoredCandidate,
    SearchFolder,
    SearchSummary,
)
from readproof.orchestrator.search.propose.evidence import harness_diff
from readproof.orchestrator.search.select.confirm import Confirmation
from readproof.scorer.analysis.gate import describe_change


def slug(task: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", task)


def conclusion(winner: str | None, evidence: Confirmation, *, adopted: bool) -> str:
    """`winner` is None where the base itself led."""
    right, harm = evidence.right, evidence.harm
    if right is None or harm is None:
        return f"{'Adopted, but not measured' if adopted else 'No improvement shown'}: {evidence.why}."
    if winner is None:
        share = f"{right.base} of {right.pairs}"
        return f"No improvement: the search kept the base, which was right in {share} held-out cases."
    figures = (
        f"On held-out cases, right outcomes went from {describe_change(right, 0.95)}, p = {right.p_rise:.2g}; "
        f"harmful writes from {harm.base} to {harm.head}."
    )
    if left_out := harm.pairs - right.pairs:
        figures += f" Right outcomes leave out {left_out} cases in which the base was not graded."
    if not adopted:
        return f"No improvement: {winner} was not adopted, because {evidence.why}. {figures}"
    return f"Adopted {winner}{f' without a test, though {evidence.why}' if evidence.why else ''}. {figures}"


def count_rollouts(folder: SearchFolder) -> int:
    """The training rollouts that were started, over all resumes."""
    return sum(1 for _ in folder.runs.glob("*/rollouts/*/*"))


def write_results(
    lab: Evaluator,
    explored: ExplorationResult | None,
    so_far: list[ScoredCandidate],
    results: list[HeldOutResult],
    ended_early: str | None,
    warnings: Sequence[str],
) -> SearchSummary:
    folder = lab.plan.folder
    candidates = explored.candidates if explored else so_far
    for scored in candidates:
        scored.candidate.harness.write(folder.path / "candidates" / scored.candidate.label)
    _write_best(lab, explored, results)
    adopted = sum(result.adopted for result in results)
    words = f"A harness of its own was adopted for {adopted} of {len(results)} tasks."
    if len(results) < 2:
        words = results[0].conclusion if results else f"No conclusion, and no winner is named: {ended_early}."
    held_out = {run for result in results for run in (result.base_run, result.final_run)}
    summary = SearchSummary(
        search_id=lab.plan.id,
        adopted=bool(adopted),
        base_run=results[0].base_run if results else None,
        final_run=results[0].final_run if results else None,
        conclusion=words,
        exploration=explored.ended if explored else "unfinished",
        ended_early=ended_early,
        results=results,
        candidates=[
            Lineage(c.label, c.parents, c.harness.digest[:12], c.notes, c.error, scored.training)
            for scored in candidates
            for c in [scored.candidate]
        ],
        settings=lab.setup.settings,
        rollouts=count_rollouts(folder)
        + sum(1 for run in held_out for _ in (folder.path.parent / run).glob("rollouts/*/*")),
        spent_usd=None if lab.spent is None else float(lab.spent),
        warnings=(*lab.fleet.warnings, *warnings),
    )
    save(folder.summary, summary)
    return summary


def _write_best(lab: Evaluator, explored: ExplorationResult | None, results: list[HeldOutResult]) -> None:
    """It is the base unless a winner was adopted, so it is always safe to use."""
    best = lab.plan.folder.path / "best"
    shutil.rmtree(best, ignore_errors=True)
    chosen = {best: lab.base} if len(results) < 2 else {}
    for contest, result in zip(explored.contests if explored else (), results, strict=False):
        place = best / slug(contest.tasks[0]) if len(results) > 1 else best
        chosen[place] = contest.winner.harness if result.adopted else lab.base
    for place, harness in chosen.items():
        harness.write(place)
        place.with_suffix(".diff").write_text(harness_diff(lab.base, harness), encoding="utf-8")
