"""Filling in what a case cannot know before its rollout: the time, and the keys of the new rows."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from readproof.journal.case import Expected, Write
from readproof.journal.conditions import Clock, Condition, Inside, KeyOf
from readproof.journal.snapshot import Change, Snapshot
from readproof.scorer.judging.changes import difference, regroup
from readproof.scorer.judging.matching import matches_write, wrong_columns
from readproof.scorer.judging.values.conditions import flattened

# Every order of six new rows that nothing but the references to them tells apart.
_MOST_CHOICES = 720


def conditions_of(expected: Expected) -> list[Condition]:
    return [one for write in expected.writes for asked in write.conditions.values() for one in flattened(asked)]


def bind(expected: Expected, before: Snapshot, after: Snapshot) -> Expected:
    """The same expectation, with the times of these reads, and the keys of the rows that fit its writes best."""
    conditions = conditions_of(expected)
    if not any(isinstance(one, Clock | KeyOf) for one in conditions):
        return expected
    during = (before.read_at, after.read_at) if before.read_at and after.read_at else None

    def bound(rows: dict[int, Change] | None) -> Expected:
        return replace(expected, writes=tuple(_bound_write(write, during, rows, after) for write in expected.writes))

    timed = bound(None)
    if not (targets := sorted({one.write for one in conditions if isinstance(one, KeyOf)})):
        return timed
    changes = regroup(difference(before, after, expected.owners), timed, before, after)
    fitting = [[change for change in changes if matches_write(change, write)] for write in timed.writes]

    def mistakes(rows: dict[int, Change]) -> int:
        return sum(
            min((len(wrong_columns(write, c)) for c in ([rows[i]] if i in rows else fitting[i])), default=0)
            for i, write in enumerate(bound(rows).writes)
        )

    options = [(index, _closest(timed.writes[index], fitting[index])) for index in targets]
    return bound(min(islice(_choices(options, {}), _MOST_CHOICES), key=lambda rows: (-len(rows), mistakes(rows))))


def _closest(write: Write, changes: list[Change]) -> list[Change]:
    """Even a row with a wrong value is the one to refer to, so that one mistake is not reported as two."""
    counts = [len(wrong_columns(write, change)) for change in changes]
    return [change for change, count in zip(changes, counts, strict=True) if count == min(counts)]


def _choices(options: list[tuple[int, list[Change]]], chosen: dict[int, Change]) -> Iterator[dict[int, Change]]:
    """The ways to give each write a row of its own, as far as there are rows."""
    if not options:
        yield chosen
        return
    (index, changes), *rest = options
    free = [change for change in changes if not any(change is taken for taken in chosen.values())]
    for change in free:
        yield from _choices(rest, chosen | {index: change})
    if len(free) <= sum(any(change in others for change in free) for _, others in rest):
        yield from _choices(rest, chosen)


def _bound_write(
    write: Write, during: tuple[datetime, datetime] | None, rows: dict[int, Change] | None, after: Snapshot
) -> Write:
    def bound(condition: Condition) -> Condition:
        match condition:
            case Inside():
                return replace(condition, conditions=tuple(map(bound, condition.conditions)))
            case Clock():
                return replace(condition, during=during)
            case KeyOf() if rows is None:
                return replace(condition, keys=None)
            case KeyOf() if rows is not None and condition.write in rows:
                column = condition.column or next(iter(after.tables[condition.table].key), "id")
                return replace(condition, keys=(rows[condition.write].states[0].get(column),))
            case KeyOf():
                return replace(condition, keys=())
        return condition

    return replace(write, conditions={name: tuple(map(bound, asked)) for name, asked in write.conditions.items()})
