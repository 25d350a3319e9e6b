"""What the orchestrator asks of the reward worker."""

from msgspec import Struct

from readproof.journal.case import Case
from readproof.journal.outcomes import Termination
from readproof.journal.verdict import Verdict
from readproof.scorer.stores.kinds import Readable


class RolloutRef(Struct, frozen=True):
    """One attempt at a case, in the run at the path `run`. `image` is its container's, if it has one."""

    run: str
    case: Case
    attempt: int
    image: str | None = None


class Start(Struct, frozen=True, tag=True):
    """Load the signing key. Answered with `Started`.

    The read-back credential is derived from the key and `nonce`, so that a replacement has the same one.
    """

    home: str
    nonce: bytes
    secrets: dict[str, str]


class Started(Struct, frozen=True):
    """App copies are given this digest, so that the credential itself stays in the reward worker."""

    credential_digest: str


class OpenRun(Struct, frozen=True, tag=True):
    """Check a run's journal, and mend what a kill left half written."""

    run: str


class CloseRun(Struct, frozen=True, tag=True):
    run: str


class Inspect(Struct, frozen=True, tag=True):
    """Read a copy of the first case, which no agent will drive, and refuse a case that does not fit it."""

    cases: list[Case]
    stores: tuple[Readable, ...]


class Regrade(Struct, frozen=True, tag=True):
    """Judge the reads that are in the episode's folder, of a rollout that got the `earlier` verdict elsewhere."""

    episode: RolloutRef
    earlier: Verdict


class Register(Struct, frozen=True, tag=True):
    """Read the baseline. Answered with the case's sensitive values."""

    episode: RolloutRef
    stores: tuple[Readable, ...]


class Conclude(Struct, frozen=True, tag=True):
    """Read again, judge, sign and append. Answered with the `Verdict`, once it is durable.

    `stores` is empty if no baseline was read.
    """

    episode: RolloutRef
    stores: tuple[Readable, ...]
    ending: Termination
    steps: int
    elapsed_ms: int
    cost_usd: float | None


class Block(Struct, frozen=True, tag=True):
    """Record cases that the cap kept from starting, as attempt 0. Those that have a verdict are left alone."""

    run: str
    cases: list[Case]
    detail: str


class Fetch(Struct, frozen=True, tag=True):
    """The one thing that the reward worker asks for: a read of a `FarStore`. Answered with its JSON."""

    job: int
    credential: str


Request = Start | OpenRun | CloseRun | Inspect | Regrade | Register | Conclude | Block
