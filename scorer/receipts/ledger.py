"""Signing and verifying a ledger.

Each entry's digest covers the digest before it. So a signature is carried over new entries without reading the old
ones, and carrying it on can never cover up an edit to them.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import accumulate
from typing import Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import UNSET, Struct
from msgspec.structs import replace

from readproof.common.digests import digest_bytes
from readproof.common.files import AppendLog, read_text, replace_file, sync, whole_lines
from readproof.journal.folder import RunFolder, SeriesFolder, WorkFolder
from readproof.journal.ledger import read_ledger
from readproof.journal.meta import Meta
from readproof.scorer.receipts.statements import (
    LEDGER_HEAD_TYPE,
    Head,
    LedgerHead,
    LedgerRef,
    VerificationError,
    WrongKey,
    read_head,
    seal,
    unseal,
)

_OWN, _ABOVE = ".", "../.."
_NOTHING_SIGNED = LedgerHead(entries=0, digest="", size=0, closed=False, adopted=0)


class LedgerVerification(Struct, frozen=True):
    """What is known of a run's ledger, in which no damage was found. Only an "open" one has `unsigned` entries."""

    state: Literal["closed", "open", "unsigned", "elsewhere"]
    signed: int = 0
    unsigned: int = 0
    adopted: int = 0


def folder_at(run: RunFolder, place: str) -> WorkFolder:
    return WorkFolder(run.path if place == _OWN else (run.path / place).resolve())


def find_ledger(run: RunFolder, meta: Meta) -> str | None:
    """Where the ledger that pays for a run is: in its own folder, or in that of its search or repair."""
    if meta.settings.regraded_from:
        return None
    places, above = [_OWN], SeriesFolder(folder_at(run, _ABOVE).path)
    if is_series(above) and above.runs == run.path.resolve().parent:
        places.append(_ABOVE)
    elif meta.search:
        places.append(f"../{meta.search}")
    return next((place for place in places if folder_at(run, place).ledger.exists()), None)


def verify_ledger_of(run: RunFolder, meta: Meta, head: Head, key: Ed25519PublicKey) -> LedgerVerification | None:
    """None if the run has no ledger."""
    if head.ledger is None:
        if run.ledger.exists():
            raise VerificationError(f"{run.ledger.name} was added: the run was signed as one that has none")
        return None
    if head.ledger is UNSET:
        if (place := find_ledger(run, meta)) is None:
            return None
        # Release 0.1.0 made this run. Its search may have been resumed since, and by someone else.
        with suppress(WrongKey):
            if (folder := folder_at(run, place)).ledger_head.exists():
                return _verify(folder, key, [])
        return LedgerVerification("unsigned")
    folder = folder_at(run, head.ledger.folder)
    if head.ledger.folder == _OWN:
        return _verify(folder, key, [head.ledger])
    # A run can be copied without its search, to be a baseline.
    if not (is_series(folder) or folder.ledger.exists() or folder.ledger_head.exists()):
        return LedgerVerification("elsewhere")
    try:
        return _verify(folder, key, [head.ledger])
    except VerificationError as error:
        raise type(error)(f"in {folder.path}, which pays for it, {error}") from None


def sign_whole(folder: WorkFolder, key: Ed25519PrivateKey, *, closed: bool) -> None:
    """Sign a ledger that nothing is being added to, unless it differs from what was signed before."""
    refs = list(_refs_to(folder, key.public_key()))
    earlier = _verify(folder, key.public_key(), refs) if refs or folder.ledger_head.exists() else None
    read_ledger(folder.ledger)
    # This cuts off a torn last line, so that the next entry starts at `size`.
    AppendLog(folder.ledger).close()
    head = _extended(_NOTHING_SIGNED, [line for _, line in whole_lines(folder.ledger)], folder.ledger.stat().st_size)
    signed, adopted = (earlier.signed, earlier.adopted) if earlier else (0, 0)
    # What is unsigned at the end of a command is its own. What is unsigned at the start was left by another.
    _sign(folder, replace(head, closed=closed, adopted=adopted + (0 if closed else head.entries - signed)), key)


def sign_new_entries(run: RunFolder, place: str, key: Ed25519PrivateKey) -> LedgerRef:
    """Carry the signature over the entries since the last one, at a cost that depends only on those."""
    folder = folder_at(run, place)
    head = _read_head(folder, key.public_key())
    with folder.ledger.open("rb") as file:
        file.seek(head.size)
        # The gateway may be in the middle of a line.
        text, end, _ = file.read().rpartition(b"\n")
    if end and not head.closed:
        head = _extended(head, text.split(b"\n"), head.size + len(text + end))
        _sign(folder, head, key)
    return LedgerRef(place, head.entries, head.digest)


def _verify(folder: WorkFolder, key: Ed25519PublicKey, refs: Iterable[LedgerRef]) -> LedgerVerification:
    name = folder.ledger.name
    if not folder.ledger.exists():
        raise VerificationError(f"{name} is missing, so what was spent is not known")
    # Read first: during a run, the ledger can be ahead of its signature but never behind.
    head = _read_head(folder, key)
    wanted = {head.entries: head.digest} | {ref.entries: ref.digest for ref in refs}
    chain = enumerate(accumulate((line for _, line in whole_lines(folder.ledger)), _link, initial=""))
    found, entries = {}, 0
    for entries, digest in chain:
        if entries in wanted:
            found[entries] = digest
    if entries < head.entries:
        raise VerificationError(f"{name} has {entries} of the {head.entries} entries that were signed: some were cut")
    if found[head.entries] != head.digest:
        what = "edited, moved or added" if entries > head.entries else "edited or moved"
        raise VerificationError(f"{name} is not as it was signed: one of its first {head.entries} entries was {what}")
    if found != wanted or max(wanted) > head.entries:
        raise VerificationError(f"{name} and {folder.ledger_head.name} are another run's, or an earlier copy")
    # A resume may have begun since the signature was read.
    if head.closed and entries > head.entries and _read_head(folder, key) == head:
        raise VerificationError(f"{name} was signed as complete with {head.entries} entries: the rest were added")
    if entries > head.entries:
        read_ledger(folder.ledger)
    return LedgerVerification("closed" if head.closed else "open", head.entries, entries - head.entries, head.adopted)


def _refs_to(folder: WorkFolder, key: Ed25519PublicKey) -> Iterator[LedgerRef]:
    """What the runs that a ledger pays for have signed about it."""
    own = RunFolder(folder.path)
    for run in [own] if own.meta.exists() else runs_of(folder):
        if not (run.head.exists() or run.receipts.exists()):
            continue
        try:
            ref = read_head(run, key).ledger
        except WrongKey:
            if run is own:
                raise
            continue
        except VerificationError as error:
            raise VerificationError(str(error) if run is own else f"in {run.path}, {error}") from None
        if isinstance(ref, LedgerRef) and folder_at(run, ref.folder).path.resolve() == folder.path.resolve():
            yield ref


def is_series(folder: WorkFolder) -> bool:
    return any((folder.path / name).exists() for name in ("search.json", "repair.json"))


def runs_of(series: WorkFolder) -> list[RunFolder]:
    """The runs in the folder of a search or a repair, and those beside it that may be its held-out runs."""
    beside = (path for path in series.path.parent.iterdir() if path.name.startswith(f"{series.path.name}-"))
    return [RunFolder(path) for path in (*sorted(SeriesFolder(series.path).runs.glob("*")), *sorted(beside))]


def _link(digest: str, line: bytes) -> str:
    return digest_bytes(digest.encode() + line)


def _extended(head: LedgerHead, lines: list[bytes], size: int) -> LedgerHead:
    return replace(head, entries=head.entries + len(lines), digest=reduce(_link, lines, head.digest), size=size)


def _read_head(folder: WorkFolder, key: Ed25519PublicKey) -> LedgerHead:
    path = folder.ledger_head
    if not path.exists():
        raise VerificationError(f"{path.name}, the signature of {folder.ledger.name}, is missing")
    return msgspec.json.decode(unseal(path.name, read_text(path).encode(), LEDGER_HEAD_TYPE, key), type=LedgerHead)


def _sign(folder: WorkFolder, head: LedgerHead, key: Ed25519PrivateKey) -> None:
    sync(folder.ledger)
    replace_file(folder.ledger_head, seal(LEDGER_HEAD_TYPE, msgspec.json.encode(head), key) + b"\n")
    # A run's head will refer to it, and must not outlast it in a power cut.
    sync(folder.path)
