"""What gets signed (a receipt for each verdict, the head, and the ledger's head), and the DSSE envelope around it."""

import os
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import UNSET, Raw, Struct, UnsetType

from readproof.common.digests import digest_file
from readproof.common.errors import InputError
from readproof.common.files import read_text
from readproof.journal.folder import RolloutFolder, RunFolder
from readproof.scorer.receipts.keys import key_id

RECEIPT_TYPE = "application/vnd.readproof.receipt.v1+json"
HEAD_TYPE = "application/vnd.readproof.head.v1+json"
LEDGER_HEAD_TYPE = "application/vnd.readproof.ledger-head.v1+json"

# 0 is the same screen, 1 a second session, 2 the system of record.
SYSTEM_OF_RECORD = 2

_ANY = RolloutFolder(Path())
# A rollout's evidence, apart from its screenshots.
_FILES = tuple(path.name for path in (_ANY.case, _ANY.steps, _ANY.before, _ANY.after, _ANY.log))


class VerificationError(InputError):
    """A signed run is not as it was written. The message names the place."""


class WrongKey(VerificationError):
    """A run was signed by a key other than the one that it is verified with."""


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
    log: str | None = None
    # The run's baseline files that the two reads refer to.
    baselines: tuple[str, ...] = ()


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


class LedgerHead(Struct, frozen=True):
    """The signed end of a ledger. `digest` chains the first `entries`, which took `size` bytes.

    It is `closed` unless a command that may still add entries was running. `adopted` counts the entries that a resume
    found unsigned, and signed as they were.
    """

    entries: int
    digest: str
    size: int
    closed: bool
    adopted: int


class LedgerRef(Struct, frozen=True):
    """The ledger that pays for a run, as it was at the last verdict. `folder` is relative to the run's."""

    folder: str
    entries: int
    digest: str


class Head(Struct, frozen=True):
    """The signed end of the chain, replaced after every verdict. Without it, a chain could be cut short unnoticed."""

    meta: str
    verdicts: int
    last: str
    # With it, a ledger cannot be removed or replaced together with its signature. None says that the run has no ledger,
    # and release 0.1.0 said nothing.
    ledger: LedgerRef | UnsetType | None = UNSET


def evidence_digests(rollout: RolloutFolder, names: list[str] | None = None) -> dict[str, str]:
    """The digest of each file of a rollout, by name. `names` is `evidence_names`, if that is known."""
    return {name: digest_file(rollout.path / name) for name in names or evidence_names(rollout)}


def evidence_names(rollout: RolloutFolder) -> list[str]:
    try:
        with os.scandir(rollout.path) as entries:
            present = {entry.name for entry in entries if _is_file(entry)}
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name for name in _FILES if name in present] + sorted(name for name in present if name.endswith(".png"))


def _is_file(entry: os.DirEntry[str]) -> bool:
    """Only a link needs a further call to the system."""
    return Path(entry).is_file() if entry.is_symlink() else entry.is_file()


def signed_evidence(digests: Digests) -> dict[str, str]:
    """What `evidence_digests` gave when the receipt was signed."""
    signed = zip(_FILES, (digests.task, digests.steps, digests.before, digests.after, digests.log), strict=True)
    return {name: digest for name, digest in signed if digest} | digests.screenshots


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


def parse_envelope(place: str, data: bytes) -> Envelope:
    try:
        return msgspec.json.decode(data, type=Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise VerificationError(f"{place} is not a signed envelope: {error}") from None


def unseal(place: str, data: bytes, payload_type: str, key: Ed25519PublicKey) -> bytes:
    """The payload, if `key` signed it as that type."""
    envelope = parse_envelope(place, data)
    (signature,) = envelope.signatures
    if signature.keyid != (trusted := key_id(key)):
        raise WrongKey(f"{place} was signed by another key ({signature.keyid[:16]}, not {trusted[:16]})")
    try:
        key.verify(signature.sig, signed_bytes(envelope.payload_type, envelope.payload))
    except InvalidSignature:
        raise VerificationError(f"{place} was edited: its signature does not match") from None
    if envelope.payload_type != payload_type:
        raise VerificationError(f"{place} holds {envelope.payload_type}, not {payload_type}")
    return envelope.payload


def sealed_head(folder: RunFolder) -> bytes:
    if not folder.head.exists():
        raise VerificationError(f"{folder.head.name} is missing, so nothing says where the run ends")
    return read_text(folder.head).encode()


def read_head(folder: RunFolder, key: Ed25519PublicKey) -> Head:
    return msgspec.json.decode(unseal(folder.head.name, sealed_head(folder), HEAD_TYPE, key), type=Head)


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
