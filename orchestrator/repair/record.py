"""A repair on disk. Its rollouts are ordinary runs, so a resume replays it free."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from readproof.journal.folder import SeriesFolder
from readproof.workers.agents.replay import Script

UNFINISHED = "it has not finished"


class TriedPatch(Struct, frozen=True):
    """`run` holds its receipts. `stage` says whether that was on the case that halted, or on all."""

    bridge: Script
    stage: Literal["attempt", "confirmation"]
    run: str
    right: int
    cases: int
    outcome: str
    evidence: str


class Repair(Struct, frozen=True, kw_only=True):
    """`repair.json`. `halts` says for each task where the original halts, and `unmended` why a task still fails.

    `declined` is why read-back cannot judge a bridge there. `settings` are what a resume must leave as it was.
    """

    format: Literal[1] = 1
    repair_id: str
    settings: dict[str, Any]
    declined: str | None = None
    halts: dict[str, str] = {}
    bridge: Script | None = None
    unmended: dict[str, str] = {}
    tried: list[TriedPatch] = []
    rollouts: int = 0
    spent_usd: float | None = None
    ended_early: str | None = UNFINISHED
    warnings: tuple[str, ...] = ()


class RepairFolder(SeriesFolder):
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
