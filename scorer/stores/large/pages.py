"""Fingerprints of the pages in which a SQLite file keeps a table. The rows themselves are always read by SQLite.

The layout is that of https://www.sqlite.org/fileformat2.html, section 1.6.
"""

import hashlib
import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_MOST_LEVELS = 20
# On average. A run ends by its page's number, so a page that is added to a table shifts no other run.
_PAGES_PER_RUN = 16
_MALFORMED = "the database file is malformed"

# For the digest of some pages, where their long rows go on, and for how many pages. Finding that out means looking at
# every row, which would take most of a read's time.
_OVERFLOWS: dict[bytes, list[tuple[int, int]]] = {}
_MOST_REMEMBERED = 100_000


class Run(NamedTuple):
    """Neighbouring pages of a table that has rowids: their digest, and the number and range of their rows."""

    digest: bytes
    rows: int
    first: int
    last: int


class Pages:
    """The pages of a database file, which nobody may write to while they are read."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        header = os.pread(descriptor, 100, 0)
        size = int.from_bytes(header[16:18])
        self._size = 65536 if size == 1 else size
        self._usable = self._size - header[20]
        # The same bytes would be other rows under another page size or text encoding.
        self._format = header[16:18] + header[20:24] + header[56:60]

    def has_rowids(self, root: int) -> bool:
        return self._page(root)[0] in (_TABLE_INTERIOR, _TABLE_LEAF)

    def runs(self, root: int) -> Iterator[Run]:
        """Of a table that has rowids. Between them they have each of its rows once."""
        for pages in self._in_runs(root):
            if leaves := [page for page in pages if _count(page)]:
                first, last = _rowid(leaves[0], 0), _rowid(leaves[-1], -1)
                yield Run(self._digest(leaves), sum(map(_count, leaves)), first, last)

    def digest(self, root: int) -> bytes:
        """Of all the rows of a table."""
        return hashlib.sha256(b"".join(map(self._digest, self._in_runs(root)))).digest()

    def _in_runs(self, root: int) -> Iterator[list[bytes]]:
        run = []
        for number, page in self._holding_rows(root, 1):
            run.append(page)
            # Scattered, since tables that grew together take turns at the numbers.
            if (number * 0x9E3779B1 & 0xFFFFFFFF) * _PAGES_PER_RUN >> 32 == 0:
                yield run
                run = []
        yield run

    def _holding_rows(self, number: int, level: int) -> Iterator[tuple[int, bytes]]:
        kind = (page := self._page(number))[0]
        if level > _MOST_LEVELS or kind not in (_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
            raise ValueError(_MALFORMED)
        if kind != _TABLE_INTERIOR:
            yield number, page
        if kind in (_INDEX_INTERIOR, _TABLE_INTERIOR):
            for at in (*_cells(page), 8):
                yield from self._holding_rows(int.from_bytes(page[at : at + 4]), level + 1)

    def _page(self, number: int) -> bytes:
        # Page 1 is the schema's.
        if number < 2 or len(page := os.pread(self._descriptor, self._size, (number - 1) * self._size)) < self._size:
            raise ValueError(_MALFORMED)
        return page

    def _digest(self, pages: Sequence[bytes]) -> bytes:
        """With their overflow pages, which SQLite can write to without touching the page that leads to them."""
        digest = hashlib.sha256(b"".join([self._format, *pages]))
        if (overflows := _OVERFLOWS.get(own := digest.digest())) is None:
            if len(_OVERFLOWS) >= _MOST_REMEMBERED:
                _OVERFLOWS.clear()
            overflows = _OVERFLOWS[own] = [overflow for page in pages for overflow in self._overflows(page)]
        for number, count in overflows:
            for _ in range(count):
                digest.update(page := self._page(number))
                number = int.from_bytes(page[:4])
        return digest.digest()

    def _overflows(self, page: bytes) -> Iterator[tuple[int, int]]:
        kind, usable = page[0], self._usable
        least = (usable - 12) * 32 // 255 - 23
        most = usable - 35 if kind == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23
        for cell in _cells(page):
            size, at = _varint(page, cell + 4 if kind == _INDEX_INTERIOR else cell)
            if size > most:
                if size >= 1 << 31:
                    raise ValueError(_MALFORMED)
                if kind == _TABLE_LEAF:
                    _, at = _varint(page, at)
                here = least + (size - least) % (usable - 4)
                here = here if here <= most else least
                yield int.from_bytes(page[at + here : at + here + 4]), -((here - size) // (usable - 4))


def _count(page: bytes) -> int:
    return page[3] << 8 | page[4]


def _cells(page: bytes) -> tuple[int, ...]:
    """Where each starts, in the order of their keys."""
    try:
        return struct.unpack_from(f">{_count(page)}H", page, 8 if page[0] in (_INDEX_LEAF, _TABLE_LEAF) else 12)
    except struct.error:
        raise ValueError(_MALFORMED) from None


def _rowid(leaf: bytes, cell: int) -> int:
    _, at = _varint(leaf, _cells(leaf)[cell])
    rowid, _ = _varint(leaf, at)
    return rowid - (1 << 64) if rowid >> 63 else rowid


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for at in range(start, min(start + 9, len(page))):
        if at == start + 8:
            return value << 8 | page[at], at + 1
        value = value << 7 | page[at] & 0x7F
        if page[at] < 0x80:
            return value, at + 1
    raise ValueError(_MALFORMED)
