"""A repair on disk. Its rollouts are ordinary runs, so a resume does not make them again."""

from typing import Any, Literal

from msgspec import Struct

from readproof.journal.folder import ChildPath, SeriesFolder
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

    record = ChildPath("repair.json")
    proposed = ChildPath("proposed.toml")
    diff = ChildPath("proposed.diff")
    scripts = ChildPath("scripts")
