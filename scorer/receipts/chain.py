"""Walking a run's receipts and verdicts side by side."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from readproof.common.digests import digest_bytes, digest_value
from readproof.common.errors import InputError, printable
from readproof.common.files import read_json, read_text, whole_lines
from readproof.journal.folder import RunFolder
from readproof.scorer.receipts.envelope import BadEnvelope, ForeignEnvelope, parse, unseal
from readproof.scorer.receipts.statements import HEAD_TYPE, RECEIPT_TYPE, Head, Receipt


class VerificationError(InputError):
    """A signed run is not as it was written. The message names the place."""


class WrongKey(VerificationError):
    """A run was signed by a key other than the one that it is verified with."""


def meta_digest(folder: RunFolder) -> str:
    return digest_value(read_json(folder.meta, dict[str, Any]))


def is_signed(folder: RunFolder) -> bool:
    return folder.head.exists() or folder.receipts.exists()


def claimed_key(folder: RunFolder) -> Ed25519PublicKey:
    """The key that the run says signed it. That shows the run is consistent, not who wrote it."""
    try:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(parse(_head(folder)).signatures[0].keyid))
    except (BadEnvelope, ValueError):
        raise VerificationError(f"{folder.head.name} is not a signed envelope") from None


class Chain:
    """Iterating yields each receipt and whether its verdict line is there, and raises at the first damage.

    The writer appends a receipt, then its verdict, then replaces the head. So a kill, or a reader that
    looks during a run, can find receipts ahead of verdicts and verdicts ahead of the head; never behind.
    """

    def __init__(self, folder: RunFolder, key: Ed25519PublicKey) -> None:
        self._folder = folder
        self._key = key
        self.head = msgspec.json.decode(self._unseal(folder.head.name, _head(folder), HEAD_TYPE), type=Head)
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

    def _unseal(self, place: str, envelope: bytes, payload_type: str) -> bytes:
        try:
            return unseal(envelope, payload_type, self._key)
        except ForeignEnvelope as error:
            raise WrongKey(f"{place} {error}") from None
        except BadEnvelope as error:
            raise VerificationError(f"{place} {error}") from None

    def _next_receipt(self, number: int, line: bytes) -> Receipt:
        place = f"{self._folder.receipts.name} line {number}"
        payload = self._unseal(place, line, RECEIPT_TYPE)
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
    """Without checking any signature."""
    for _, line in whole_lines(folder.receipts):
        try:
            yield msgspec.json.decode(parse(line).payload, type=Receipt)
        except (BadEnvelope, msgspec.DecodeError):
            continue


def name_of(receipt: Receipt) -> str:
    return f"{printable(receipt.case_id)}, attempt {receipt.attempt}"


def _head(folder: RunFolder) -> bytes:
    if not folder.head.exists():
        raise VerificationError(f"{folder.head.name} is missing, so nothing says where the run ends")
    return read_text(folder.head).encode()
