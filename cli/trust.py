"""Verifying a run by the key that the user trusts: the one they name, or else this machine's."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder
from readproof.scorer.receipts import keys
from readproof.scorer.receipts.chain import VerificationError, is_signed
from readproof.scorer.receipts.verify import Verification, verify


def verified(folder: RunFolder, key: Path | None) -> tuple[Verification, Ed25519PublicKey]:
    run_id = folder.path.name
    if not is_signed(folder):
        raise InputError(f"run {run_id!r} has no receipts, so there is nothing to verify it by")
    trusted = key or keys.public_key_path(keys.default_home())
    if key is None and not trusted.exists():
        raise InputError(f"this machine has no key at {trusted}; give the signer's public key with --key")
    public = keys.read_public_key(trusted)
    try:
        return verify(folder, public), public
    except VerificationError as damage:
        hint = "; if someone else ran it, give their signing-key.pub with --key" * (
            not key and "another key" in str(damage)
        )
        raise VerificationError(f"run {run_id!r} does not verify: {damage}{hint}") from None
