"""DSSE, the Dead Simple Signing Envelope (version 1), with Ed25519."""

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from readproof.scorer.receipts.keys import key_id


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
