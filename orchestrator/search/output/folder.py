"""A search on disk. Its rollouts are ordinary runs and its model replies are kept, so a resume replays it free."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from readproof.journal.folder import SeriesFolder
from readproof.orchestrator.search.propose.briefs import Candidate
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.select.pool import Scores
from readproof.scorer.analysis.stats import PairedChange


class SearchSetup(Struct, frozen=True):
    """`search.json`. The library is copied in at the start, so that a resume shows proposers the same text."""

    format: Literal[1]
    settings: dict[str, Any]
    held_out_seed: int
    lessons: list[Lesson]


class ScoredCandidate(Struct, frozen=True):
    candidate: Candidate
    training: Scores


class HeldOutPlan(Struct, frozen=True):
    """A winner for some tasks, and how many held-out seeds will judge it."""

    tasks: tuple[str, ...]
    winner: Candidate
    repeats: int


class ExplorationResult(Struct, frozen=True):
    """`explored.json`. Once it is written the winners are fixed, so held-out results can never change them."""

    format: Literal[1]
    contests: list[HeldOutPlan]
    candidates: list[ScoredCandidate]
    ended: str
    cut_short: bool


class HeldOutResult(Struct, frozen=True):
    tasks: tuple[str, ...]
    winner: str
    adopted: bool
    base_run: str
    final_run: str
    right: PairedChange | None
    harm: PairedChange | None
    conclusion: str


class Lineage(Struct, frozen=True):
    label: str
    parents: tuple[str, ...]
    digest: str
    notes: str
    error: str
    training: Scores


class SearchSummary(Struct, frozen=True, kw_only=True):
    """`summary.json`. `results` has one entry, or as published one for each task; the two runs are the first's."""

    format: Literal[1] = 1
    search_id: str
    adopted: bool
    base_run: str | None
    final_run: str | None
    conclusion: str
    exploration: str
    ended_early: str | None
    results: list[HeldOutResult]
    candidates: list[Lineage]
    settings: dict[str, Any]
    rollouts: int
    spent_usd: float | None
    warnings: tuple[str, ...]


class SearchFolder(SeriesFolder):
    @property
    def setup(self) -> Path:
        return self.path / "search.json"

    @property
    def explored(self) -> Path:
        return self.path / "explored.json"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def library(self) -> Path:
        return self.path.parent / "library.jsonl"
