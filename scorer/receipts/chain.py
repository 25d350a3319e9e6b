"""Verifying a run: the signatures and order of its receipts, and the files that they cover."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct

from readproof.common.digests import digest_bytes, digest_value
from readproof.common.errors import InputError, printable
from readproof.common.files import read_json, whole_lines
from readproof.journal.baseline import read_baseline
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import read_meta
from readproof.journal.outcomes import UNGRADED
from readproof.journal.verdict import NOT_STATED, Verdict
from readproof.scorer.receipts.evidence import count_intact, evidence_fault
from readproof.scorer.receipts.ledger import LedgerVerification, verify_ledger_of
from readproof.scorer.receipts.statements import (
    RECEIPT_TYPE,
    Receipt,
    VerificationError,
    WrongKey,
    parse_envelope,
    read_head,
    sealed_head,
    unseal,
)


def meta_digest(folder: RunFolder) -> str:
    return digest_value(read_json(folder.meta, dict[str, Any]))


def is_signed(folder: RunFolder) -> bool:
    return folder.head.exists() or folder.receipts.exists()


def claimed_key(folder: RunFolder) -> Ed25519PublicKey:
    """The key that the run says signed it. That shows the run is consistent, not who wrote it."""
    head = sealed_head(folder)
    try:
        (signature,) = parse_envelope(folder.head.name, head).signatures
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(signature.keyid))
    except (VerificationError, ValueError):
        raise VerificationError(f"{folder.head.name} is not a signed envelope") from None


class Chain:
    """A run's chain of receipts. Iterating checks each, and yields it with whether its verdict line is there.

    The writer appends a receipt, then its verdict, then replaces the head. So a kill, or a reader that
    looks during a run, can find receipts ahead of verdicts and verdicts ahead of the head; never behind.
    """

    def __init__(self, folder: RunFolder, key: Ed25519PublicKey) -> None:
        self._folder = folder
        self._key = key
        self.head = read_head(folder, key)
        self.last = meta_digest(folder)
        self.length = 0
        if self.head.meta != self.last:
            raise VerificationError(f"{folder.meta.name} was edited")

    def __iter__(self) -> Iterator[tuple[Receipt, bool]]:
        folder = self._folder
        if strays := [path.name for path in folder.shards if path != folder.verdicts]:
            raise VerificationError(f"{printable(strays[0])} holds verdicts that nobody signed")
        # Counted first: during a run, lines that arrive later may be ahead of the receipts we have read.
        settled = sum(1 for _ in whole_lines(folder.verdicts))
        lines = islice(whole_lines(folder.verdicts), settled)
        for sealed in whole_lines(folder.receipts):
            receipt = self._next_receipt(*sealed)
            line = next(lines, None)
            if line is not None and line[1] != bytes(receipt.verdict):
                raise VerificationError(self._explain(*line, receipt))
            yield receipt, line is not None
        if line := next(lines, None):
            raise VerificationError(self._explain(*line, None))
        if self.length < self.head.verdicts:
            raise VerificationError(
                f"{folder.receipts.name} ends after {self.length} of the {self.head.verdicts} verdicts that "
                f"{folder.head.name} signs for: the last {self.head.verdicts - self.length} dropped"
            )

    def _next_receipt(self, number: int, line: bytes) -> Receipt:
        place = f"{self._folder.receipts.name} line {number}"
        payload = unseal(place, line, RECEIPT_TYPE, self._key)
        receipt = msgspec.json.decode(payload, type=Receipt)
        self.length += 1
        if receipt.number < self.length:
            raise VerificationError(f"{place} repeats receipt {receipt.number} ({name_of(receipt)})")
        if receipt.number > self.length:
            raise VerificationError(f"{place} is receipt {receipt.number}: receipt {self.length} was dropped or moved")
        previous, self.last = self.last, digest_bytes(payload)
        if receipt.previous != previous or (self.length == self.head.verdicts and self.last != self.head.last):
            raise VerificationError(f"{place} ({name_of(receipt)}) belongs to another run, or another copy of this one")
        return receipt

    def _explain(self, number: int, line: bytes, due: Receipt | None) -> str:
        """Why a verdict line is not the one due, found by looking for it among the other receipts."""
        place = f"{self._folder.verdicts.name} line {number}"
        for other in receipts_of(self._folder):
            if bytes(other.verdict) == line:
                if due is None or other.number < due.number:
                    return f"{place} repeats the verdict for {name_of(other)}"
                return f"{place}: the verdict for {name_of(due)} was dropped or moved"
        if due is None:
            return f"{place} has no receipt: it was added, or its receipt was dropped"
        return f"{place} was edited: it is not the verdict that was signed for {name_of(due)}"


def receipts_of(folder: RunFolder) -> Iterator[Receipt]:
    """A run's receipts, without checking any signature."""
    for _, line in whole_lines(folder.receipts):
        with suppress(VerificationError, msgspec.DecodeError):
            yield msgspec.json.decode(parse_envelope(folder.receipts.name, line).payload, type=Receipt)


def name_of(receipt: Receipt) -> str:
    return f"{printable(receipt.case_id)}, attempt {receipt.attempt}"


class Verification(Struct, frozen=True):
    """The counts of a run that was found intact. `confinement` and `resets` count graded rollouts by theirs."""

    run_id: str
    verdicts: int
    graded: int
    planned: int
    confinement: dict[str, int]
    resets: dict[str, int]
    ledger: LedgerVerification | None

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
    cases, graded, baselines = set(), set(), set[str]()
    confinement: Counter[str] = Counter()
    resets: Counter[str] = Counter()
    intact = count_intact(folder, chain.head.verdicts)
    for receipt, appended in chain:
        if receipt.number > intact and (
            fault := evidence_fault(folder.rollout(receipt.case_id, receipt.attempt), receipt)
        ):
            raise VerificationError(f"{fault} ({name_of(receipt)})")
        for digest in set(receipt.digests.baselines) - baselines:
            _verify_baseline(folder, digest)
            baselines.add(digest)
        if appended:
            verdicts += 1
            cases.add(receipt.case_id)
            if (verdict := msgspec.json.decode(receipt.verdict, type=Verdict)).outcome not in UNGRADED:
                graded.add(receipt.case_id)
                confinement[verdict.confinement or NOT_STATED] += 1
                resets[verdict.reset or "fresh"] += 1
        elif receipt.number <= chain.head.verdicts:
            raise VerificationError(
                f"{folder.verdicts.name} ends after {verdicts} of {chain.head.verdicts} signed verdicts: "
                f"the verdict for {name_of(receipt)} was dropped"
            )
    ledger = verify_ledger_of(folder, meta, chain.head, key)
    # A run whose episodes are started from Python plans no cases.
    planned = meta.cases or len(cases)
    return Verification(meta.run_id, verdicts, len(graded), planned, dict(confinement), dict(resets), ledger)


def _verify_baseline(folder: RunFolder, digest: str) -> None:
    if not (path := folder.baseline(digest)).exists():
        raise VerificationError(f"{path.relative_to(folder.path)} is missing")
    read_baseline(path)
