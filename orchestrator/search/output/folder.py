"""A search on disk. Its rollouts are ordinary runs, and model replies are stored, so a resume pays for neither."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from readproof.common.digests import digest_value
from readproof.journal.folder import ChildPath, SeriesFolder
from readproof.journal.harness import Harness
from readproof.orchestrator.search.propose.evidence import Candidate, harness_diff
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.select.candidates import Changes, Scores
from readproof.scorer.analysis.stats import PairedChange


class SearchSetup(Struct, frozen=True):
    """What a search started from: `search.json`. The lessons are copied, so that a resume shows the same ones."""

    format: Literal[1, 2]  # A search of format 1 probed its edits on every task, and goes on doing so.
    settings: dict[str, Any]
    held_out_seed: int
    lessons: list[Lesson]


class ScoredCandidate(Struct, frozen=True):
    """A candidate with its scores on training cases."""

    candidate: Candidate
    training: Scores
    from_parent: Changes | None = None

    def lineage(self) -> "CandidateSummary":
        one = self.candidate
        digest = one.harness.digest[:12]
        return CandidateSummary(one.label, one.parents, digest, one.notes, one.error, self.training, self.from_parent)


class HeldOutPlan(Struct, frozen=True):
    """The plan of a held-out test: the winner for some tasks, and how many seeds will judge it."""

    tasks: tuple[str, ...]
    winner: Candidate
    repeats: int


class ExplorationResult(Struct, frozen=True):
    """The winners on training cases: `explored.json`. It is written once, so held-out results cannot change them."""

    format: Literal[1]
    contests: list[HeldOutPlan]  # One for each group of tasks.
    candidates: list[ScoredCandidate]
    ended: str  # Why exploring ended.
    cut_short: bool  # Whether more money or time would have let it go on.


class HeldOutResult(Struct, frozen=True):
    """How a winner did against the base on held-out cases, and whether it was adopted."""

    tasks: tuple[str, ...]
    winner: str
    adopted: bool
    base_run: str
    final_run: str
    right: PairedChange | None
    harm: PairedChange | None
    conclusion: str


class CandidateSummary(Struct, frozen=True):
    """A candidate as the summary lists it: its parents and scores, without its text."""

    label: str
    parents: tuple[str, ...]
    digest: str
    notes: str
    error: str
    training: Scores  # Candidates are run on different cases, so theirs cannot be compared.
    from_parent: Changes | None = None  # From the candidate that it edits. Release 0.1.0 stored none.


class SearchSummary(Struct, frozen=True, kw_only=True):
    """The result of a search: `summary.json`."""

    format: Literal[1] = 1
    search_id: str
    adopted: bool
    base_run: str | None  # This and `final_run` are the first result's.
    final_run: str | None
    conclusion: str
    exploration: str
    ended_early: str | None
    results: list[HeldOutResult]  # One, or as published one for each task.
    candidates: list[CandidateSummary]
    settings: dict[str, Any]
    rollouts: int
    spent_usd: float | None
    warnings: tuple[str, ...]


class SearchFolder(SeriesFolder):
    """The folder that holds a search's files."""

    setup = ChildPath("search.json")
    explored = ChildPath("explored.json")
    summary = ChildPath("summary.json")

    @property
    def library(self) -> Path:
        return self.path.parent / "library.jsonl"

    def count_rollouts(self, held_out_runs: Iterable[str] = ()) -> int:
        """The rollouts that were started, over all resumes: those on training cases, and those of the named runs."""
        runs = [*self.runs.glob("*"), *(self.path.parent / run for run in held_out_runs)]
        return sum(1 for run in runs for _ in run.glob("rollouts/*/*"))

    def save_best(self, base: Harness, results: list[HeldOutResult], winners: list[Harness]) -> None:
        """`best/` holds the base unless a winner was adopted, so it is always safe to use."""
        best = self.path / "best"
        shutil.rmtree(best, ignore_errors=True)
        chosen = {} if results else {best: base}
        tasks = [result.tasks[0] for result in results]
        for result, winner in zip(results, winners, strict=False):
            place = best / slug(result.tasks[0], tasks) if len(results) > 1 else best
            chosen[place] = winner if result.adopted else base
        for place, harness in chosen.items():
            harness.write(place)
            place.with_suffix(".diff").write_text(harness_diff(base, harness), encoding="utf-8")


def slug(task: str, among: Iterable[str] = ()) -> str:
    """A task's name as part of a file name, unlike that of any other task `among` those of its search.

    Only a task that would share an earlier one's slug gets a digest, so stored searches keep the names that they have.
    """
    plain = re.sub(r"[^A-Za-z0-9]+", "-", task)
    first = next((other for other in among if slug(other) == plain), task)
    # No plain slug has an underscore.
    return plain if first == task else f"{plain}_{digest_value(task)[:8]}"
