"""Where each part of a run lives."""

import re
from dataclasses import dataclass
from pathlib import Path

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError

_RUN_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+@=-]{0,119}")


class RunNotFound(InputError):
    """`hint` says which runs there are."""

    def __init__(self, runs: Path | str, run_id: str) -> None:
        super().__init__(f"no run {run_id!r} under {Path(runs)}")
        others = sorted(meta.parent.name for meta in Path(runs).glob("*/meta.json"))
        listed = ", ".join(others[-10:]) + (f" and {len(others) - 10} more" if len(others) > 10 else "")
        if Path(runs, run_id, "search.json").exists():
            held_out = " or ".join(name for name in (f"{run_id}-base", f"{run_id}-final") if name in others)
            self.hint = "that is a search; " + (
                f"name its held-out run, {held_out}" if held_out else "it has no held-out run"
            )
            return
        self.hint = f"the runs there are {listed}" if others else "there are no runs there; check --runs"


@dataclass(frozen=True)
class WorkFolder:
    """What every folder of the journal has: a run, a search or a repair."""

    path: Path

    @property
    def ledger(self) -> Path:
        return self.path / "ledger.jsonl"

    @property
    def log(self) -> Path:
        return self.path / "log.jsonl"


class SeriesFolder(WorkFolder):
    """A search's or a repair's: the runs that it made, and what a model replied when it asked."""

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def replies(self) -> Path:
        return self.path / "replies"


class RunFolder(WorkFolder):
    @classmethod
    def find(cls, runs: Path | str, run_id: str) -> "RunFolder":
        """By its id, or by its folder's path, which is what a shell completes."""
        for folder in (cls(Path(runs, run_id)), *[cls(Path(run_id))] * ("/" in run_id)):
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
    def meta(self) -> Path:
        return self.path / "meta.json"

    @property
    def verdicts(self) -> Path:
        return self.path / "verdicts.jsonl"

    @property
    def shards(self) -> list[Path]:
        """Every file of verdicts. We write one; other tools write several."""
        return sorted(self.path.glob("verdicts*.jsonl"))

    @property
    def receipts(self) -> Path:
        return self.path / "receipts.jsonl"

    @property
    def head(self) -> Path:
        return self.path / "head.json"

    @property
    def harness(self) -> Path:
        return self.path / "harness"

    def attempts(self, case_id: str) -> Path:
        # The digest keeps apart ids that differ only in case or in the characters replaced.
        readable = re.sub(r"[^A-Za-z0-9@_-]+", "-", case_id)[:80]
        return self.path / "rollouts" / f"{readable}-{digest_bytes(case_id.encode())[:8]}"

    def rollout(self, case_id: str, attempt: int) -> "RolloutFolder":
        return RolloutFolder(self.attempts(case_id) / str(attempt))


@dataclass(frozen=True)
class RolloutFolder:
    path: Path

    @property
    def case(self) -> Path:
        return self.path / "case.json"

    @property
    def steps(self) -> Path:
        return self.path / "steps.jsonl"

    @property
    def before(self) -> Path:
        return self.path / "before.json"

    @property
    def after(self) -> Path:
        return self.path / "after.json"

    def screenshot(self, step: int | None) -> Path:
        """The screen at a step, or with None the screen that the rollout ended on."""
        return self.path / ("last.png" if step is None else f"step-{step:03}.png")
