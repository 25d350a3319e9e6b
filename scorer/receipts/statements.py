"""What gets signed: a receipt for each verdict, and the head, which says how many there are."""

from msgspec import Raw, Struct

from readproof.common.digests import digest_file
from readproof.journal.folder import RolloutFolder

RECEIPT_TYPE = "application/vnd.readproof.receipt.v1+json"
HEAD_TYPE = "application/vnd.readproof.head.v1+json"

# 0 is the same screen, 1 a second session, 2 the system of record.
SYSTEM_OF_RECORD = 2


class Digests(Struct, frozen=True):
    """A rollout that never got as far as a step or a read has None for it; one with no container, for `image`."""

    harness: str
    agent: str
    app: str
    task: str | None
    steps: str | None
    before: str | None
    after: str | None
    screenshots: dict[str, str]
    image: str | None = None


class Receipt(Struct, frozen=True):
    """`previous` is the digest of the receipt before it, or for the first, of `meta.json`."""

    run_id: str
    case_id: str
    attempt: int
    number: int
    previous: str
    tier: int
    digests: Digests
    verdict: Raw


class Head(Struct, frozen=True):
    """A chain cannot show that its end was cut off. This, signed anew after every verdict, can."""

    meta: str
    verdicts: int
    last: str


def evidence_digests(rollout: RolloutFolder) -> dict[str, str]:
    """The digest of each file of a rollout, by name."""
    paths = (rollout.case, rollout.steps, rollout.before, rollout.after, *sorted(rollout.path.glob("*.png")))
    return {path.name: digest_file(path) for path in paths if path.is_file()}


def signed_evidence(rollout: RolloutFolder, digests: Digests) -> dict[str, str]:
    """What `evidence_digests` gave when the receipt was signed."""
    named = {
        rollout.case.name: digests.task,
        rollout.steps.name: digests.steps,
        rollout.before.name: digests.before,
        rollout.after.name: digests.after,
    }
    return {name: digest for name, digest in named.items() if digest} | digests.screenshots
