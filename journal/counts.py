"""Counting a run's verdicts without holding them, on all cores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain, count, filterfalse, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Struct, msgpack

from readproof.common.files import MIB
from readproof.common.process.forked import map_in_forks, most_shares
from readproof.journal.folder import RunFolder
from readproof.journal.meta import read_meta
from readproof.journal.reader import CheckResult, VerdictRow, Warn, read_run, warn_if_unfinished
from readproof.journal.verdict import Status, derive_status

_BLOCK_BYTES = MIB // 8
# A smaller share is not worth a fork.
_SHARE_BYTES = 12 * MIB


class Alike(NamedTuple):
    """What a number of cases have in common."""

    group: str | None
    status: Status
    checks: tuple[CheckResult, ...]
    confinement: str | None
    cases: int


def group_alike(verdicts: Iterable[VerdictRow]) -> Iterator[Alike]:
    # Verdicts with equal checks share one tuple, so those that are alike are found quickly.
    groups: defaultdict[tuple[str | None, Status, int, str | None], list[VerdictRow]] = defaultdict(list)
    for verdict in verdicts:
        confinement = str(verdict.confinement) if verdict.confinement else None
        groups[verdict.group, verdict.status, id(verdict.checks), confinement].append(verdict)
    for (group, status, _, confinement), rows in groups.items():
        yield Alike(group, status, rows[0].results, confinement, len(rows))


def count_run(folder: RunFolder, warn: Warn) -> list[Alike]:
    """The cases that `read_run` gives. Any line that is damaged or unusual leaves the whole run to that."""
    try:
        alike = _count_latest([columns for path in folder.shards for columns in _read_shard(path)])
    except (OSError, ValueError, RecursionError):
        return list(group_alike(read_run(folder, VerdictRow, warn).cases.values()))
    warn_if_unfinished(folder, read_meta(folder), sum(one.cases for one in alike), warn)
    return alike


class _UsualRow(Struct, gc=False):
    """The fields of `VerdictRow`, with only the types that need no conversion and no warning."""

    case_id: Annotated[str, msgspec.Meta(min_length=1)]
    checks: tuple[CheckResult, ...]
    status: Status | None = None
    error: str | None = None
    group: str | None = None
    recorded_at: str = ""
    confinement: str | None = None
    dimensions: None = None
    pillar: None = None


_Kind = tuple[tuple[CheckResult, ...], Status | None, str | None, str | None, str | None]
_kind_of = attrgetter("checks", "status", "error", "group", "confinement")


class _Columns(Struct):
    """Some lines. Each has a place in `kinds`, which holds every different `_Kind` once.

    Their ids and times are needed only if a case has several lines, so they stay encoded, a block at a time.
    """

    ids_and_times: list[bytes]
    id_hashes: list[int]
    places: list[int]
    kinds: list[_Kind]


def _read_shard(path: Path) -> list[_Columns]:
    size = path.stat().st_size
    shares = max(1, min(most_shares(), size // _SHARE_BYTES))
    bounds = (size * n // shares for n in range(shares + 1))
    return map_in_forks(partial(_read_share, path), list(pairwise(bounds)), _Columns)


def _read_share(path: Path, share: tuple[int, int]) -> _Columns:
    """No Python code runs for each line."""
    columns, places = _Columns([], [], [], []), defaultdict[_Kind, int](count().__next__)
    decode = msgspec.json.Decoder(_UsualRow).decode
    for block in _blocks(path, *share):
        rows = list(map(decode, filterfalse(bytes.isspace, BytesIO(block))))
        case_ids = list(map(attrgetter("case_id"), rows))
        columns.ids_and_times.append(msgpack.encode([case_ids, list(map(attrgetter("recorded_at"), rows))]))
        columns.id_hashes += map(hash, case_ids)
        columns.places += map(places.__getitem__, map(_kind_of, rows))
    columns.kinds += places
    return columns


def _blocks(path: Path, start: int, end: int) -> Iterator[bytes]:
    """The whole lines that begin from `start` and before `end`."""
    with path.open("rb") as file:

        def rest_of_line() -> bytes:
            if len(rest := file.readline(MIB)) == MIB:
                raise ValueError("an unusually long line")
            return rest

        if start:
            file.seek(start - 1)
            rest_of_line()
        while (left := end - file.tell()) > 0 and (block := file.read(min(_BLOCK_BYTES, left) - 1) + rest_of_line()):
            yield block


def _count_latest(shares: list[_Columns]) -> list[Alike]:
    kinds, places = list[_Kind](), list[int]()
    for share in shares:
        places += map(len(kinds).__add__, share.places) if kinds else share.places
        kinds += share.kinds
    if len(set[int]().union(*(share.id_hashes for share in shares))) < len(places):
        case_ids, times = list[str](), list[str]()
        for some_ids, some_times in map(msgpack.decode, chain.from_iterable(s.ids_and_times for s in shares)):
            case_ids += some_ids
            times += some_times
        # A case keeps the position of its first line, and of lines with one time the last counts.
        latest = dict.fromkeys(case_ids, 0)
        latest.update((case_ids[at], places[at]) for at in sorted(range(len(times)), key=times.__getitem__))
        places = list(latest.values())
    alike = []
    for place, cases in Counter(places).items():
        checks, status, error, group, confinement = kinds[place]
        status = status or derive_status((check.status for check in checks), error=bool(error))
        alike.append(Alike(group, status, checks, confinement, cases))
    return alike
