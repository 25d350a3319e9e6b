"""A repair on disk. Its rollouts are ordinary runs, so a resume does not make them again."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from readproof.journal.folder import SeriesFolder
from readproof.workers.agents.replay import Script


class TriedPatch(Struct, frozen=True):
    """A patch that was tried, and how it did: on the case that halted (an attempt), or on all (a confirmation)."""

    bridge: Script
    stage: Literal["attempt", "confirmation"]
    run: str
    right: int
    cases: int
    outcome: str
    evidence: str


class Repair(Struct, frozen=True, kw_only=True):
    """The result of a repair: `repair.json`."""

    format: Literal[1] = 1
    repair_id: str
    settings: dict[str, Any]  # What a resume must leave as it was.
    declined: str | None = None  # Why read-back cannot judge a patch here.
    halts: dict[str, str] = {}  # For each task, where the original halts.
    bridge: Script | None = None  # The patch that is proposed.
    unmended: dict[str, str] = {}  # For each task that still fails, why.
    tried: list[TriedPatch] = []
    rollouts: int = 0
    spent_usd: float | None = None
    ended_early: str | None = "it has not finished"
    warnings: tuple[str, ...] = ()


class RepairFolder(SeriesFolder):
    """The paths of a repair's files."""

    @property
    def record(self) -> Path:
        return self.path / "repair.json"

    @property
    def proposed(self) -> Path:
        return self.path / "proposed.toml"

    @property
    def diff(self) -> Path:
        return self.path / "proposed.diff"

    @property
    def scripts(self) -> Path:
        return self.path / "scripts"
