"""Reading a run's rollouts back from the journal, as trials."""

from typing import Literal

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError, PlatformError
from readproof.common.files import read_json, whole_lines
from readproof.journal.case import Case
from readproof.journal.folder import RunFolder
from readproof.journal.outcomes import HARMFUL, AgentReport, Outcome
from readproof.journal.snapshot import Snapshot, load_snapshot, sensitive_values
from readproof.journal.steps import Step
from readproof.journal.verdict import Status, Verdict, read_verdicts


class RolloutResult(Struct, frozen=True):
    """One graded rollout. `sensitive` is for the scrubber, and `values` are those that the task asked to write."""

    task: str
    seed: int
    outcome: Outcome
    status: Status
    reward: float | None
    instruction: str = ""
    steps: tuple[Step, ...] = ()
    said: AgentReport | None = None
    detail: str = ""
    expected: str = ""
    found: str = ""
    sensitive: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    @property
    def right(self) -> bool:
        return self.status == "PASS"

    @property
    def harmful(self) -> bool:
        return self.outcome in HARMFUL

    @property
    def merit(self) -> float:
        """What candidates are ranked by. A right stop is as good as a right save.

        An unscored rollout is taken at the worst that it could have been, so it can never help.
        """
        return 1.0 if self.right else -1.0 if self.reward is None else self.reward


class Halted(PlatformError):
    """A batch or a call could not be completed. Nothing half scored is ever returned."""

    def __init__(self, kind: Literal["money", "time", "rollouts", "stop", "fault"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


def read_results(folder: RunFolder) -> list[RolloutResult]:
    """The latest attempt at each case that was started, in the order of seeds, then tasks."""
    try:
        latest = {(verdict.seed, verdict.task): verdict for verdict in read_verdicts(folder) if verdict.attempt}
        return [_trial(folder, latest[case]) for case in sorted(latest)]
    except msgspec.DecodeError as error:
        raise InputError(f"{folder.path} is damaged ({error}); `readproof verify` names the place") from None


def _trial(folder: RunFolder, verdict: Verdict) -> RolloutResult:
    rollout = folder.rollout(verdict.case_id, verdict.attempt)
    case = read_json(rollout.case, Case)
    before = load_snapshot(rollout.before) if rollout.before.exists() else Snapshot({})
    return RolloutResult(
        task=verdict.task,
        seed=verdict.seed,
        outcome=verdict.outcome,
        status=verdict.status,
        reward=verdict.reward,
        instruction=case.instruction,
        steps=tuple(msgspec.json.decode(line, type=Step) for _, line in whole_lines(rollout.steps)),
        said=verdict.said,
        detail=verdict.detail,
        expected=verdict.expected,
        found=verdict.found,
        sensitive=tuple(sensitive_values(case, before)),
        values=tuple(str(value) for write in case.expected.writes for value in write.values.values()),
    )
