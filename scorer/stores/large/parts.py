"""Turning the parts of a large store into a baseline file, or into their difference from one."""

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import msgspec

from readproof.common.files import MIB
from readproof.journal.baseline import BaselineFile, BaselineRows, Tally
from readproof.journal.snapshot import Row

MAX_LARGE_BYTES = 1024 * MIB
LARGE_READ_SECONDS = 240
# A read that differs by more than this, or by half of the baseline file, becomes a baseline file itself.
_MAX_DIFFERENCE_BYTES = 16 * MIB
# So that one rollout which rewrites its store does not displace the file that the others are close to.
_FILES_KEPT = 3


class Part(NamedTuple):
    """Some rows of a table. Two parts of a table with one `fingerprint` must have the same rows; None says nothing."""

    fingerprint: bytes | None
    read: Callable[[], Iterable[Row]]


Parts = Mapping[str, Sequence[Part]]
_Encode = Callable[[Part], Iterator[bytes]]


@dataclass(frozen=True)
class _Known:
    """A baseline file, with the lines of each table, and of each of that table's parts by its fingerprint."""

    file: BaselineFile
    tables: dict[str, range]
    parts: dict[str, dict[bytes | None, list[range]]]

    def count_known(self, tables: Parts) -> int:
        return sum(part.fingerprint in self.parts.get(name, ()) for name, parts in tables.items() for part in parts)

    @property
    def has_fingerprints(self) -> bool:
        return any(any(parts) for parts in self.parts.values())


class PartReader:
    """The reader of one store's parts, in all instances of an app. `hide` takes the secrets out of a row."""

    def __init__(self, hide: Callable[[Row], Row]) -> None:
        self._hide = hide
        self._known: list[_Known] = []
        self._writing = threading.Lock()

    @property
    def is_in_use(self) -> bool:
        return bool(self._known)

    def read(self, tables: Parts) -> dict[str, Sequence[Row]]:
        """Every row of the parts, though not in their order."""
        deadline = time.monotonic() + LARGE_READ_SECONDS

        def encode(part: Part) -> Iterator[bytes]:
            for row in part.read():
                if time.monotonic() > deadline:
                    raise ValueError(f"it took over {LARGE_READ_SECONDS} s")
                yield msgspec.json.encode(self._hide(row))

        tried = self._closest(tables)
        if tried and (rows := _difference(tried, tables, encode)) is not None:
            return rows
        with self._writing:
            # Rollouts that start together wait here for the first one's file.
            closest = self._closest(tables)
            if closest and closest is not tried and (rows := _difference(closest, tables, encode)) is not None:
                return rows
            new = _write(tables, encode)
            self._known = [*sorted(self._known, key=lambda known: known is closest), new][-_FILES_KEPT:]
        return {name: BaselineRows(new.file, lines) if lines else [] for name, lines in new.tables.items()}

    def _closest(self, tables: Parts) -> _Known | None:
        # Beside a file that was made without fingerprints, every part would be decoded for ever.
        has_fingerprints = any(part.fingerprint for parts in tables.values() for part in parts)
        usable = (known for known in self._known if known.has_fingerprints or not has_fingerprints)
        return max(usable, key=lambda known: known.count_known(tables), default=None)


def _write(tables: Parts, encode: _Encode) -> _Known:
    lines, places, sizes, count, size = {}, {}, {}, 0, 0
    # It has no name, so no agent can open it, and no kill leaves it behind.
    with tempfile.TemporaryFile() as file:
        for name, parts in tables.items():
            first, places[name], sizes[name] = count, defaultdict[bytes | None, list[range]](list), 0
            for part in parts:
                start = count
                for line in encode(part):
                    written = file.write(line + b"\n")
                    count, size, sizes[name] = count + 1, size + written, sizes[name] + written
                    if size > MAX_LARGE_BYTES:
                        raise ValueError(
                            f"it is larger than {MAX_LARGE_BYTES // MIB:,} MiB; name table "
                            f"{max(sizes, key=sizes.__getitem__)}, the largest that was read, in `skip`, "
                            "or use a smaller seed"
                        )
                places[name][part.fingerprint].append(range(start, count))
            lines[name] = range(first, count)
        return _Known(BaselineFile(file), lines, {name: dict(parts) for name, parts in places.items()})


def _difference(known: _Known, tables: Parts, encode: _Encode) -> dict[str, Sequence[Row]] | None:
    """None if they differ too much."""
    rows: dict[str, Sequence[Row]] = {}
    room = min(known.file.size // 2, _MAX_DIFFERENCE_BYTES)
    for name, parts in tables.items():
        new_parts, lost = _match(parts, known.parts.get(name, {}))
        # Most rows of a part that changed are as they were, or have only moved.
        unmatched, added = Tally(known.file.lines(chain(*lost))), []
        for line in chain.from_iterable(map(encode, new_parts)):
            if not unmatched.take(line):
                added.append(msgspec.json.decode(line))
                if (room := room - len(line)) < 0:
                    return None
        numbered = zip(chain(*lost), known.file.lines(chain(*lost)), strict=True)
        removed = frozenset(number for number, line in numbered if unmatched.take(line))
        lines = known.tables.get(name, range(0))
        rows[name] = BaselineRows(known.file, lines, removed, added) if len(removed) < len(lines) else added
    return rows


def _match(parts: Sequence[Part], known: dict[bytes | None, list[range]]) -> tuple[list[Part], list[range]]:
    """The parts that are not known, and the lines of the known parts that are no longer there."""
    left, new = {fingerprint: list(places) for fingerprint, places in known.items()}, []
    for part in parts:
        if part.fingerprint and left.get(part.fingerprint):
            left[part.fingerprint].pop()
        else:
            new.append(part)
    return new, sorted(chain.from_iterable(left.values()), key=lambda lines: lines.start)
