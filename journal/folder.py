"""Where each part of a run lives."""

import re
from dataclasses import dataclass
from pathlib import Path

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError

_RUN_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+@=-]{0,119}")
# The folder of a journal in which `--keep-failed` leaves instances. No run can have this name.
KEPT = "+kept"


class RunNotFound(InputError):
    """The error for a run id that names no run. `hint` says which runs there are."""

    def __init__(self, runs: Path | str, run_id: str) -> None:
        super().__init__(f"no run {run_id!r} under {Path(runs)}")
        others = sorted(meta.parent.name for meta in Path(runs).glob("*/meta.json"))
        listed = ", ".join(others[-10:]) + (f" and {len(others) - 10} more" if len(others) > 10 else "")
        if Path(runs, run_id, "search.json").exists():
            held_out = " or ".join(name for name in (f"{run_id}-base", f"{run_id}-final") if name in others)
            advice = f"name its held-out run, {held_out}" if held_out else "it has no held-out run"
            self.hint = f"that is a search; {advice}"
        else:
            self.hint = f"the runs there are {listed}" if others else "there are no runs there; check --runs"


class ChildPath:
    """A property that gives the path of one file or subfolder of a folder."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: "WorkFolder | RolloutFolder", owner: type) -> Path:
        return folder.path / self._name


@dataclass(frozen=True)
class WorkFolder:
    """The folder of a run, a search or a repair, with the files that all three have."""

    path: Path

    ledger = ChildPath("ledger.jsonl")
    ledger_head = ChildPath("ledger-head.json")
    log = ChildPath("log.jsonl")


class SeriesFolder(WorkFolder):
    """The folder of a search or a repair, which holds the runs that it made and a model's stored replies."""

    runs = ChildPath("runs")
    replies = ChildPath("replies")


class RunFolder(WorkFolder):
    """The folder of one run."""

    meta = ChildPath("meta.json")
    verdicts = ChildPath("verdicts.jsonl")
    receipts = ChildPath("receipts.jsonl")
    head = ChildPath("head.json")
    harness = ChildPath("harness")
    baselines = ChildPath("baselines")

    @classmethod
    def find(cls, runs: Path | str, run_id: str) -> "RunFolder":
        """By its id, or by its folder's path, which is what a shell completes."""
        paths = [Path(runs, run_id), Path(run_id)] if "/" in run_id else [Path(runs, run_id)]
        for folder in map(cls, paths):
            try:
                if folder.meta.is_file():
                    return folder
            except OSError as error:
                raise InputError(f"cannot read {folder.path}: {error.strerror}") from None
        raise RunNotFound(runs, run_id)

    @classmethod
    def named(cls, runs: Path, run_id: str) -> "RunFolder":
        """The place for a run that we are about to write."""
        if not _RUN_ID.fullmatch(run_id):
            raise InputError(
                f"run id {run_id!r} cannot name a folder: use up to 120 letters, digits, '.', '_' and '-', "
                "with no slash, starting with a letter or digit"
            )
        return cls(runs / run_id)

    @property
    def shards(self) -> list[Path]:
        """Every file of verdicts. We write one; other tools write several."""
        return sorted(self.path.glob("verdicts*.jsonl"))

    def baseline(self, digest: str) -> Path:
        return self.baselines / f"{digest}.jsonl"

    def rollout(self, case_id: str, attempt: int) -> "RolloutFolder":
        # The digest keeps apart ids that differ only in case or in the characters replaced.
        readable = re.sub(r"[^A-Za-z0-9@_-]+", "-", case_id)[:80]
        name = f"{readable}-{digest_bytes(case_id.encode())[:8]}"
        return RolloutFolder(self.path / "rollouts" / name / str(attempt))


@dataclass(frozen=True)
class RolloutFolder:
    """The folder of one rollout: its case, steps and screenshots, the two reads of the store, and a program's log."""

    path: Path

    case = ChildPath("case.json")
    steps = ChildPath("steps.jsonl")
    trace = ChildPath("trace.zip")
    before = ChildPath("before.json")
    after = ChildPath("after.json")
    log = ChildPath("agent.log")

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path.parents[2])

    def screenshot(self, step: int | None) -> Path:
        """The screen at a step, or with None the screen that the rollout ended on."""
        return self.path / ("last.png" if step is None else f"step-{step:03}.png")
