"""Checking that a run is as its signer wrote it."""

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct

from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import read_meta
from readproof.journal.outcomes import UNGRADED
from readproof.journal.verdict import Verdict
from readproof.scorer.receipts.chain import Chain, VerificationError, WrongKey, name_of
from readproof.scorer.receipts.statements import Receipt, evidence_digests, signed_evidence


class Verification(Struct, frozen=True):
    """The counts of a run that was found intact."""

    run_id: str
    verdicts: int
    graded: int
    planned: int

    @property
    def finished(self) -> bool:
        return self.graded == self.planned


def verify(folder: RunFolder, key: Ed25519PublicKey) -> Verification:
    """Raises `VerificationError` at the first thing that is not as `key` signed it, `WrongKey` if another did."""
    try:
        return _verify(folder, key)
    except WrongKey:
        raise
    except OSError as error:
        raise VerificationError(f"cannot read {error.filename}: {error.strerror}") from None
    except InputError as error:
        raise VerificationError(str(error)) from None


def _verify(folder: RunFolder, key: Ed25519PublicKey) -> Verification:
    chain = Chain(folder, key)
    meta = read_meta(folder)
    if meta is None or Harness.read(folder.harness).digest != meta.settings.harness:
        raise VerificationError(f"{folder.harness.name}/ is not the harness that was run")
    verdicts = 0
    graded = set()
    for receipt, appended in chain:
        _verify_evidence(folder, receipt)
        if appended:
            verdicts += 1
            if msgspec.json.decode(receipt.verdict, type=Verdict).outcome not in UNGRADED:
                graded.add(receipt.case_id)
        elif receipt.number <= chain.head.verdicts:
            raise VerificationError(
                f"{folder.verdicts.name} ends after {verdicts} of {chain.head.verdicts} signed verdicts: "
                f"the verdict for {name_of(receipt)} was dropped"
            )
    return Verification(meta.run_id, verdicts, len(graded), meta.cases)


def _verify_evidence(folder: RunFolder, receipt: Receipt) -> None:
    rollout = folder.rollout(receipt.case_id, receipt.attempt)
    signed, present = signed_evidence(rollout, receipt.digests), evidence_digests(rollout)
    for name in signed | present:
        if signed.get(name) != present.get(name):
            what = "is missing" if name not in present else "was edited" if name in signed else "was added"
            raise VerificationError(f"{(rollout.path / name).relative_to(folder.path)} {what} ({name_of(receipt)})")
