"""What gets signed (a receipt for each verdict, and the head), and the DSSE envelope that it is signed in."""

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Raw, Struct

from readproof.common.digests import digest_file
from readproof.journal.folder import RolloutFolder
from readproof.scorer.receipts.keys import key_id

RECEIPT_TYPE = "application/vnd.readproof.receipt.v1+json"
HEAD_TYPE = "application/vnd.readproof.head.v1+json"

# 0 is the same screen, 1 a second session, 2 the system of record.
SYSTEM_OF_RECORD = 2


class Digests(Struct, frozen=True):
    """The digests of a rollout's inputs and evidence. Each is None if the rollout had no such file or image."""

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
    """The signed record of one verdict. `previous` is the digest of the receipt before it, or of `meta.json`."""

    run_id: str
    case_id: str
    attempt: int
    number: int
    previous: str
    tier: int
    digests: Digests
    verdict: Raw


class Head(Struct, frozen=True):
    """The signed end of the chain, replaced after every verdict. Without it, a chain could be cut short unnoticed."""

    meta: str
    verdicts: int
    last: str


def evidence_digests(rollout: RolloutFolder) -> dict[str, str]:
    """The digest of each file of a rollout, by name."""
    paths = (rollout.case, rollout.steps, rollout.before, rollout.after, *sorted(rollout.path.glob("*.png")))
    return {path.name: digest_file(path) for path in paths if path.is_file()}


def signed_evidence(rollout: RolloutFolder, digests: Digests) -> dict[str, str]:
    """What `evidence_digests` gave when the receipt was signed."""
    paths = (rollout.case, rollout.steps, rollout.before, rollout.after)
    signed = zip(paths, (digests.task, digests.steps, digests.before, digests.after), strict=True)
    return {path.name: digest for path, digest in signed if digest} | digests.screenshots


class Signature(Struct, frozen=True):
    """A signature, with the id of the key that made it."""

    keyid: str
    sig: bytes


class Envelope(Struct, frozen=True, rename="camel"):
    """A payload with its type and its one signature."""

    payload_type: str
    payload: bytes
    signatures: tuple[Signature]


def seal(payload_type: str, payload: bytes, key: Ed25519PrivateKey) -> bytes:
    signature = Signature(key_id(key.public_key()), key.sign(signed_bytes(payload_type, payload)))
    return msgspec.json.encode(Envelope(payload_type, payload, (signature,)))


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
