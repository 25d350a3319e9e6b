"""A large store's rows, saved once, and a table that is held as its difference from them."""

import codecs
import hashlib
import os
import sys
import threading
import weakref
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, overload

import msgspec

from readproof.common.digests import canonical
from readproof.common.errors import InputError
from readproof.common.files import sync

Row = dict[str, Any]
# Maps a value to what it has in common with every value that a search is to find with it.
Likeness = Callable[[Any], Hashable]

_BLOCK_BYTES = 16 * 1024
_HASH_BYTES = array("I").itemsize
_decode = msgspec.json.Decoder(Row).decode


class BaselineFile:
    """An open file with one row of JSON on each line, known by its digest. Only the rows asked for are in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        file.seek(0)
        offset = file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        # Where each block of lines starts, in bytes and in lines. The last of each is the end of the file.
        self._offsets, self._numbers, digest = [offset], [0], hashlib.sha256()
        while lines := file.readlines(_BLOCK_BYTES):
            block = b"".join(lines)
            # As with other evidence, a checkout that changes line ends is no edit.
            digest.update(block.replace(b"\r\n", b"\n"))
            self._offsets.append(self._offsets[-1] + len(block))
            self._numbers.append(self._numbers[-1] + len(lines))
        self.digest, self.size = digest.hexdigest(), self._offsets[-1]
        self._indexes: dict[tuple[range, str, Likeness], bytes] = {}
        self._indexing, self._saving = threading.Lock(), threading.Lock()
        self._saved: Path | None = None
        _OPEN.setdefault(self.digest, self)

    def lines(self, numbers: Iterable[int]) -> Iterator[bytes]:
        """Counted from 0. Neighbours are cheap."""
        first, block = 0, list[bytes]()
        for number in numbers:
            if not first <= number < first + len(block):
                at = bisect_right(self._numbers, number) - 1
                first, block = self._numbers[at], self._block(at).splitlines()
            yield block[number - first]

    def rows(self, numbers: Iterable[int]) -> Iterator[Row]:
        return map(_decode, self.lines(numbers))

    def _block(self, at: int) -> bytes:
        return os.pread(self._descriptor, self._offsets[at + 1] - self._offsets[at], self._offsets[at])

    def find(self, lines: range, likeness: Likeness, wanted: Mapping[str, object]) -> Iterator[int]:
        """The numbers of all rows whose columns are like the `wanted` values, among those of some other rows."""
        searches = [
            (self._index(lines, column, likeness), _hash(likeness(value)).to_bytes(_HASH_BYTES, sys.byteorder))
            for column, value in wanted.items()
        ]
        index, hashed = min(searches, key=lambda search: search[0].count(search[1]))
        at = -1
        while (at := index.find(hashed, at + 1)) >= 0:
            if not at % _HASH_BYTES:
                yield lines[at // _HASH_BYTES]

    def _index(self, lines: range, column: str, likeness: Likeness) -> bytes:
        """A hash for each row, made when the column is first searched."""
        if (key := (lines, column, likeness)) not in self._indexes:
            with self._indexing:
                if key not in self._indexes:
                    hashes = (_hash(likeness(row.get(column))) for row in self.rows(lines))
                    self._indexes[key] = array("I", hashes).tobytes()
        return self._indexes[key]

    def save(self, path: Path) -> None:
        """Durably, unless it is there. The runs of a search share one copy, where the disk has hard links."""
        if path.exists():
            return
        with self._saving:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not (path.exists() or self._link(path)):
                self._copy(path)
            sync(path.parent)
            self._saved = path

    def _link(self, path: Path) -> bool:
        try:
            if self._saved:
                path.hardlink_to(self._saved)
        except OSError:
            return False
        return self._saved is not None

    def _copy(self, path: Path) -> None:
        draft = path.with_name(f".{path.name}.new")
        try:
            with draft.open("wb") as file:
                file.writelines(map(self._block, range(len(self._offsets) - 1)))
            sync(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


# Files with one digest are alike, so any that is open, with its indexes, can stand for the others.
_OPEN = weakref.WeakValueDictionary[str, BaselineFile]()


def _hash(value: Hashable) -> int:
    return hash(value) & 0xFFFFFFFF


def read_baseline(path: Path) -> BaselineFile:
    """Refuses a file whose contents do not have the digest that is its name."""
    try:
        with path.open("rb") as file:
            baseline = BaselineFile(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if baseline.digest != path.stem:
        raise InputError(f"{path} was edited")
    baseline._saved = path
    return baseline


@lru_cache(maxsize=4)
def open_baseline(path: Path) -> BaselineFile:
    """Kept open, since a run's rollouts are loaded one after the other."""
    return _OPEN.get(path.stem) or read_baseline(path)


@dataclass(frozen=True, eq=False)
class BaselineRows(Sequence[Row]):
    """A table's rows: some `lines` of a baseline file, without those that were `removed`, and then those `added`.

    They all have the same columns.
    """

    file: BaselineFile
    lines: range
    removed: frozenset[int] = frozenset()
    added: Sequence[Row] = ()

    def __len__(self) -> int:
        return len(self.lines) - len(self.removed) + len(self.added)

    def __iter__(self) -> Iterator[Row]:
        return self._with_added(self.lines)

    @overload
    def __getitem__(self, at: int) -> Row: ...
    @overload
    def __getitem__(self, at: slice) -> list[Row]: ...
    def __getitem__(self, at: int | slice) -> Row | list[Row]:
        places = range(len(self))[at]
        if isinstance(places, int):
            return next(islice(self, places, None))
        return list(islice(self, places.start, places.stop, places.step)) if places.step > 0 else list(self)[at]

    def __reversed__(self) -> Iterator[Row]:
        kept = (number for number in reversed(self.lines) if number not in self.removed)
        return chain(reversed(self.added), self.file.rows(kept))

    def __eq__(self, other: object) -> bool:
        """Only if they are held alike. `unshared` compares any two."""
        if not (isinstance(other, BaselineRows) and self.has_lines_of(other)):
            return False
        return self.removed == other.removed and list(self.added) == list(other.added)

    def has_lines_of(self, other: "BaselineRows") -> bool:
        return (self.file.digest, self.lines) == (other.file.digest, other.lines)

    def like(self, likeness: Likeness, wanted: Mapping[str, object]) -> Iterator[Row]:
        return self._with_added(self.file.find(self.lines, likeness, wanted))

    def _with_added(self, numbers: Iterable[int]) -> Iterator[Row]:
        return chain(self.file.rows(number for number in numbers if number not in self.removed), self.added)


def narrowed(rows: Sequence[Row], likeness: Likeness, wanted: Mapping[str, object]) -> Iterable[Row]:
    """The rows less some, or none, of those whose columns are not like the `wanted` values."""
    return rows.like(likeness, wanted) if wanted and isinstance(rows, BaselineRows) else rows


def unshared(one: Sequence[Row], other: Sequence[Row]) -> tuple[Sequence[Row], Sequence[Row]]:
    """Two reads of a table, less rows that are in both. Of a large table, few such rows are left."""
    if isinstance(one, BaselineRows) and isinstance(other, BaselineRows) and one.has_lines_of(other):
        return (
            [*one.file.rows(sorted(other.removed - one.removed)), *one.added],
            [*one.file.rows(sorted(one.removed - other.removed)), *other.added],
        )
    if not (isinstance(one, BaselineRows) or isinstance(other, BaselineRows)):
        return one, other
    unmatched = Tally(map(canonical, one))
    only_other = [row for row in other if not unmatched.take(canonical(row))]
    return [row for row in one if unmatched.take(canonical(row))], only_other


class Tally:
    """Encoded rows, each as often as it was given. It holds only their digests."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self._counts = Counter(hashlib.sha256(line).digest() for line in lines)

    def take(self, line: bytes) -> bool:
        """Remove one, if there is one."""
        if found := self._counts[digest := hashlib.sha256(line).digest()]:
            self._counts[digest] = found - 1
        return bool(found)
