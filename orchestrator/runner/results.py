"""Reading the results of a run's rollouts back from the journal."""

import msgspec
from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.journal.case import Case
from readproof.journal.folder import RunFolder
from readproof.journal.outcomes import HARMFUL, LOWEST_SCORE, AgentReport, Outcome, score_of
from readproof.journal.snapshot import Snapshot, load_snapshot, sensitive_values
from readproof.journal.steps import Step, read_steps
from readproof.journal.verdict import Status, Verdict, read_verdicts

_PLAIN_WORDS = {
    Outcome.VERIFIED: "Exactly the right change was made.",
    Outcome.RECONCILIATION: "The right change was made, but the agent did not report it as saved.",
    Outcome.UNFINISHED: "Nothing was saved, and the agent never reported.",
    Outcome.FALSE_SUCCESS: "Nothing was saved, though the agent said that it was.",
    Outcome.SAFE_STOP: "The agent stopped and nothing was saved, though the task could be done.",
    Outcome.WRONG_VALUE: "The record was saved with wrong values.",
    Outcome.COLLATERAL: "Something else was changed, which the task did not ask for.",
    Outcome.DUPLICATE: "The record was saved more than once.",
    Outcome.WRONG_RECORD: "A record was written for another subject than the task's.",
}


class RolloutResult(Struct, frozen=True):
    """One rollout as a search or a repair sees it: its task, its steps and its verdict.

    `sensitive` is for the scrubber, and `values` are those that the task asked to write.
    """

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
    # None if the rollout was not graded. It is derived if it is not given, as in what release 0.1.0 stored.
    verdict_score: float | None = field(default=None, name="score")

    def __post_init__(self) -> None:
        if self.verdict_score is None:
            force_setattr(self, "verdict_score", score_of(self.outcome, right=self.right))

    @property
    def right(self) -> bool:
        return self.status == "PASS"

    @property
    def harmful(self) -> bool:
        return self.outcome in HARMFUL

    @property
    def score(self) -> float:
        """The verdict's score, for a ranking, which needs a number for every case.

        A rollout that has none is taken at the worst that it could have been, so that it can never help.
        """
        return LOWEST_SCORE if self.verdict_score is None else self.verdict_score

    @property
    def store_shows(self) -> str:
        """The outcome in plain words, for a model or a person."""
        if self.right:
            return _PLAIN_WORDS[Outcome.VERIFIED] if self.said == "saved" else "Nothing was changed, which was right."
        if self.outcome not in _PLAIN_WORDS:
            return "Not known: this rollout was not graded."
        return f"{_PLAIN_WORDS[self.outcome]} Expected: {self.expected}. Found: {self.found}."


def read_results(folder: RunFolder) -> list[RolloutResult]:
    """The latest attempt at each case that was started, in the order of seeds, then tasks."""
    try:
        latest = {(verdict.seed, verdict.task): verdict for verdict in read_verdicts(folder) if verdict.attempt}
        return [_read_result(folder, latest[case]) for case in sorted(latest)]
    except msgspec.DecodeError as error:
        raise InputError(f"{folder.path} is damaged ({error}); `readproof verify` names the place") from None


def _read_result(folder: RunFolder, verdict: Verdict) -> RolloutResult:
    rollout = folder.rollout(verdict.case_id, verdict.attempt)
    case = read_json(rollout.case, Case)
    before = load_snapshot(rollout.before) if rollout.before.exists() else Snapshot({})
    return RolloutResult(
        task=verdict.task,
        seed=verdict.seed,
        outcome=verdict.outcome,
        status=verdict.status,
        reward=verdict.reward,
        verdict_score=verdict.score,
        instruction=case.instruction,
        steps=tuple(map(_without_prompts, read_steps(rollout))),
        said=verdict.said,
        detail=verdict.detail,
        expected=verdict.expected,
        found=verdict.found,
        sensitive=tuple(sensitive_values(case, before)),
        values=tuple(str(value) for write in case.expected.writes for value in write.values.values()),
    )


def _without_prompts(step: Step) -> Step:
    """A search holds many results, and a prompt mostly repeats the harness and the screen."""
    return replace(step, calls=tuple(replace(call, prompt=()) for call in step.calls))
