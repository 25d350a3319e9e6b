"""The verdict line, and how a case's status follows from its checks."""

from collections.abc import Iterable, Iterator
from typing import Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

from readproof.common.errors import InputError
from readproof.common.files import whole_lines
from readproof.journal.folder import RunFolder
from readproof.journal.outcomes import AgentReport, Cause, Outcome, score_of

CheckStatus = Literal["ok", "fail", "unmeasured"]
Status = Literal["PASS", "FAIL", "PARTIAL", "BLOCKED", "ERROR"]
# What kept the agent from the store. readproof's own agents can act only through the "driver"; an agent's own code is
# confined as --confine says, and "off" is also what is left of "auto" where confinement is impossible.
Confinement = Literal["off", "auto", "strict", "driver"]
CONFINED: tuple[Confinement, ...] = ("auto", "strict", "driver")
# How an instance came to a rollout's starting state: by being new, or by one of the two kinds of `reset`.
Reset = Literal["fresh", "command", "store"]
# What a count by confinement calls the verdicts that state none.
NOT_STATED = "not stated"
STATUSES: tuple[Status, ...] = get_args(Status)


class Check(Struct, frozen=True):
    """One question about a rollout, with its answer and the evidence for it."""

    name: str
    status: CheckStatus
    evidence: str


class Verdict(Struct, frozen=True, kw_only=True):
    """The graded result of one rollout: a line of `verdicts.jsonl`."""

    case_id: str
    task: str
    seed: int
    attempt: int
    status: Status
    outcome: Outcome
    reward: float | None
    # Derived if it is not given, as in the verdicts of release 0.1.0.
    score: float | None = None
    checks: tuple[Check, ...]
    expected: str
    found: str
    # The lines of an experiment's [noise] that would excuse the undeclared changes.
    declare: tuple[str, ...] = ()
    said: AgentReport | None
    ended: Cause
    detail: str
    error: str | None
    steps: int
    # The task again, for readers that know only groups.
    group: str
    cost_usd: float | None
    elapsed_ms: int
    recorded_at: str
    # None where no agent ran, and in the verdicts of release 0.1.0.
    confinement: Confinement | None = None
    reset: Reset | None = None

    def __post_init__(self) -> None:
        if self.score is None:
            force_setattr(self, "score", score_of(self.outcome, right=self.status == "PASS"))


def derive_status(checks: Iterable[CheckStatus], *, error: bool = False) -> Status:
    seen = set(checks)
    if error:
        return "ERROR"
    if "fail" in seen:
        return "FAIL"
    if "ok" not in seen:
        return "BLOCKED"
    return "PARTIAL" if "unmeasured" in seen else "PASS"


def read_verdicts(folder: RunFolder) -> Iterator[Verdict]:
    """The verdict of every rollout of one of our runs, in the order written."""
    decode = msgspec.json.Decoder(Verdict).decode
    try:
        yield from (decode(line) for _, line in whole_lines(folder.verdicts))
    except msgspec.DecodeError as error:
        raise InputError(f"{folder.path} is damaged ({error}); `readproof verify` names the place") from None
