"""The requests between the orchestrator and the reward worker. Each is safe to repeat."""

from msgspec import Struct

from readproof.journal.case import Case
from readproof.journal.outcomes import Termination
from readproof.journal.verdict import Confinement, Reset, Verdict
from readproof.scorer.stores.kinds import Readable


class RolloutRef(Struct, frozen=True):
    """The identity of a rollout: the path of its run, its case, and which attempt at that case it is."""

    run: str
    case: Case
    attempt: int


class LoadKey(Struct, frozen=True, tag=True):
    """A request to load the signing key. Answered with the digest of the read-back credential.

    The credential is derived from the key and `nonce`, so that a replacement has the same one. Instances are given only
    its digest, so that it stays in the reward worker.
    """

    home: str
    nonce: bytes
    secrets: dict[str, str]


class OpenRun(Struct, frozen=True, tag=True):
    """A request to check a run's journal, and to fix what a kill left half written."""

    run: str


class CloseRun(Struct, frozen=True, tag=True):
    """A request to close a run's files."""

    run: str


class SignLedger(Struct, frozen=True, tag=True):
    """A request to sign the ledger of the run, search or repair in `folder`, as far as it has been written."""

    folder: str


class CheckCases(Struct, frozen=True, tag=True):
    """A request to read an unused instance of the first case, and to refuse a case that does not fit its store.

    Answered with the `StoreSize`.
    """

    cases: list[Case]
    stores: tuple[Readable, ...]


class StoreSize(Struct, frozen=True):
    """What a read holds, and the bytes that saving it takes: for each read, and once for a run's baseline files."""

    tables: int
    rows: int
    read_bytes: int
    baseline_bytes: int


class ReadStores(Struct, frozen=True, tag=True):
    """A request to read the stores of an instance that belongs to no run. Answered with the `Snapshot`."""

    stores: tuple[Readable, ...]


class ReadBaseline(Struct, frozen=True, tag=True):
    """A request to read and save the store before the agent acts. Answered with the `Baseline`.

    `instance` names one that lives on between rollouts, whose every baseline must equal its first.
    """

    rollout: RolloutRef
    stores: tuple[Readable, ...]
    instance: str | None = None
    may_be_first: bool = True


class Baseline(Struct, frozen=True):
    """What the first read of a rollout showed: the case's sensitive values, or how a reset has failed."""

    sensitive: list[str] = []
    failed_reset: str | None = None


class AwaitQuiet(Struct, frozen=True, tag=True):
    """A request to read the store until it has not changed for `seconds`, noise aside. Answered with the `Activity`.

    It gives up at a change that comes after `limit` seconds. If the rollout has been graded, the first read is compared
    with the one that was judged.
    """

    rollout: RolloutRef
    stores: tuple[Readable, ...]
    seconds: float
    limit: float


class Activity(Struct, frozen=True):
    """What a store did while it was watched: its last change, if any, and after how many seconds that was seen."""

    settled: bool
    seconds: float = 0
    found: str = ""


class Grade(Struct, frozen=True, tag=True):
    """A request to read the store again, judge, sign and append. Answered with the `Verdict`, once it is durable."""

    rollout: RolloutRef
    termination: Termination
    # Empty if no baseline was read.
    stores: tuple[Readable, ...] = ()
    image: str | None = None
    steps: int = 0
    elapsed_ms: int = 0
    cost_usd: float = 0.0
    confinement: Confinement | None = None
    reset: Reset | None = None


class Regrade(Struct, frozen=True, tag=True):
    """A request to judge the saved reads of a rollout that got the `earlier` verdict in another run."""

    rollout: RolloutRef
    earlier: Verdict
    image: str | None


class RecordUnstarted(Struct, frozen=True, tag=True):
    """A request to record cases that the cap kept from starting, as attempt 0, unless they have a verdict."""

    run: str
    cases: list[Case]
    detail: str


class ReadRemoteStore(Struct, frozen=True, tag=True):
    """The reward worker's one request: for a read of a `RemoteStore`. Answered with its JSON."""

    rollout: int
    credential: str


RewardRequest = (
    LoadKey
    | OpenRun
    | CloseRun
    | SignLedger
    | CheckCases
    | ReadStores
    | ReadBaseline
    | AwaitQuiet
    | Grade
    | Regrade
    | RecordUnstarted
)
