"""DSSE, the Dead Simple Signing Envelope (version 1), with Ed25519."""

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct

from readproof.scorer.receipts.keys import key_id


class Signature(Struct, frozen=True):
    keyid: str
    sig: bytes


class Envelope(Struct, frozen=True, rename="camel"):
    payload_type: str
    payload: bytes
    signatures: tuple[Signature]


class BadEnvelope(Exception):
    """An envelope that cannot be trusted. Its message completes a sentence that starts with the envelope's place."""


class ForeignEnvelope(BadEnvelope):
    """An envelope that names another signer."""


def seal(payload_type: str, payload: bytes, key: Ed25519PrivateKey) -> bytes:
    signature = Signature(key_id(key.public_key()), key.sign(_signed_bytes(payload_type, payload)))
    return msgspec.json.encode(Envelope(payload_type, payload, (signature,)))


def unseal(data: bytes, payload_type: str, key: Ed25519PublicKey) -> bytes:
    """The payload, if `key` signed it as that type."""
    envelope = parse(data)
    (signature,) = envelope.signatures
    if signature.keyid != key_id(key):
        raise ForeignEnvelope(f"was signed by another key ({signature.keyid[:16]}, not {key_id(key)[:16]})")
    try:
        key.verify(signature.sig, _signed_bytes(envelope.payload_type, envelope.payload))
    except InvalidSignature:
        raise BadEnvelope("was edited: its signature does not match") from None
    if envelope.payload_type != payload_type:
        raise BadEnvelope(f"holds {envelope.payload_type}, not {payload_type}")
    return envelope.payload


def parse(data: bytes) -> Envelope:
    try:
        return msgspec.json.decode(data, type=Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadEnvelope(f"is not a signed envelope: {error}") from None


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
