"""Checking rollouts' files against their receipts, on all cores and without waiting for the disk one read at a time."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec

from readproof.common.errors import InputError
from readproof.common.files import prefetch, whole_lines
from readproof.common.process.forked import map_in_forks, most_shares
from readproof.journal.folder import RolloutFolder, RunFolder
from readproof.scorer.receipts.statements import (
    Receipt,
    evidence_digests,
    evidence_names,
    parse_envelope,
    signed_evidence,
)

# How many rollouts the disk is asked for before their turn.
_READ_AHEAD = 32
# Shares take turns at this many receipts, since neighbours' files lie together on the disk.
_TURN = 256
# Only files can be asked for ahead. While one share waits for a folder's entries, another has its core.
_SHARES_PER_CORE, _MOST_SHARES = 2, 16


def evidence_fault(rollout: RolloutFolder, receipt: Receipt, names: list[str] | None = None) -> str | None:
    """The first file that is not as the receipt has it, and how. `names` is `evidence_names`, if that is known."""
    signed, present = signed_evidence(receipt.digests), evidence_digests(rollout, names)
    for name in signed | present:
        if signed.get(name) != present.get(name):
            what = "is missing" if name not in present else "was edited" if name in signed else "was added"
            return f"{(rollout.path / name).relative_to(rollout.run.path)} {what}"
    return None


def count_intact(folder: RunFolder, receipts: int) -> int:
    """A number of the run's first `receipts` whose evidence is as they say: all, unless something is wrong.

    Their signatures, and naming what is wrong, are left to the caller.
    """
    cores = most_shares()
    shares = 1 if cores == 1 else max(1, min(cores * _SHARES_PER_CORE, _MOST_SHARES, receipts // _TURN))
    try:
        return min(map_in_forks(partial(_count_in_share, folder, receipts, shares), range(shares), int))
    except (OSError, ValueError):
        return 0


def _count_in_share(folder: RunFolder, receipts: int, shares: int, share: int) -> int:
    """The place of the first of its receipts that it did not find intact."""
    lines = enumerate(islice(whole_lines(folder.receipts), receipts))
    own = (line for place, (_, line) in lines if place // _TURN % shares == share)
    intact = 0
    with suppress(InputError, OSError, ValueError, RecursionError):
        for found in _reading_ahead(folder, own):
            if evidence_fault(*found):
                break
            intact += 1
    turns, within = divmod(intact, _TURN)
    return min((turns * shares + share) * _TURN + within, receipts)


def _reading_ahead(folder: RunFolder, lines: Iterator[bytes]) -> Iterator[tuple[RolloutFolder, Receipt, list[str]]]:
    waiting: deque[tuple[RolloutFolder, Receipt, list[str]]] = deque()
    for line in lines:
        receipt = msgspec.json.decode(parse_envelope(folder.receipts.name, line).payload, type=Receipt)
        rollout = folder.rollout(receipt.case_id, receipt.attempt)
        prefetch(rollout.path, names := evidence_names(rollout))
        waiting.append((rollout, receipt, names))
        if len(waiting) > _READ_AHEAD:
            yield waiting.popleft()
    yield from waiting
