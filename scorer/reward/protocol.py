"""What the orchestrator asks of the reward worker."""

from msgspec import Struct

from readproof.scorer.judging.case import Case
from readproof.scorer.judging.outcomes import Ending


class HttpStore(Struct, frozen=True, tag=True):
    """An endpoint that answers the read-back credential with a `Snapshot`."""

    url: str


class Episode(Struct, frozen=True):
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


class Started(Struct, frozen=True):
    """App copies are given this digest, so that the credential itself stays in the reward worker."""

    credential_digest: str


class OpenRun(Struct, frozen=True, tag=True):
    """Check a run's journal, and mend what a kill left half written."""

    run: str


class CloseRun(Struct, frozen=True, tag=True):
    run: str


class Register(Struct, frozen=True, tag=True):
    """Read the baseline. Answered with the case's sensitive values."""

    episode: Episode
    store: HttpStore


class Conclude(Struct, frozen=True, tag=True):
    """Read again, judge, sign and append. Answered with the `Verdict`, once it is durable.

    `store` is None if no baseline was read.
    """

    episode: Episode
    store: HttpStore | None
    ending: Ending
    steps: int
    elapsed_ms: int
    cost_usd: float | None


class Block(Struct, frozen=True, tag=True):
    """Record cases that the cap kept from starting, as attempt 0. Those that have a verdict are left alone."""

    run: str
    cases: list[Case]
    detail: str


Request = Start | OpenRun | CloseRun | Register | Conclude | Block
