"""When a change is the one that a write expects."""

from collections.abc import Iterable, Mapping, Sequence

from readproof.journal.baseline import narrowed
from readproof.journal.case import Expected, Scalar, Write
from readproof.journal.snapshot import Change, Row
from readproof.scorer.judging.values.comparison import is_amount, is_blank, likeness, respelled, same, was_filled
from readproof.scorer.judging.values.conditions import is_met
from readproof.scorer.judging.values.spellings import is_document, is_time, number


def matches_write(change: Change, write: Write) -> bool:
    """Whether a change has the write's table, operation and row, whatever values it stored."""
    if change.undone or (change.table, change.op) != (write.table, write.op):
        return False
    return not differing_columns(write, write.where, change.old or {})


def differing_columns(write: Write, wanted: dict[str, Scalar], row: Row) -> list[str]:
    def fits(name: str, value: Scalar) -> bool:
        if name in write.blank and is_blank(value) and is_blank(row.get(name)):
            return True
        if name not in row or name in write.exact:
            return name in row and same(value, row[name], exact=True)
        # A spreadsheet drops the last zero of a price, and an app that stores decimals as text keeps it.
        return same(value, row[name]) or (respelled(name, value, row[name]) and is_amount(name))

    return [name for name, value in wanted.items() if not fits(name, value)]


def candidates(rows: Sequence[Row], wanted: Mapping[str, object]) -> Iterable[Row]:
    """Every row that has the `wanted` values, in any spelling, among others. A large table leaves most others out."""
    plain = {name: value for name, value in wanted.items() if not (is_time(value) or is_document(value))}
    return narrowed(rows, likeness, plain)


def wrong_columns(write: Write, change: Change) -> list[str]:
    """Those of a write's columns that a change did not set as it asks."""
    old, new = change.old or {}, change.new or {}
    return [
        *differing_columns(write, write.values, new),
        *(name for name, amount in write.add.items() if not _grew(old.get(name), new.get(name), amount)),
        *(name for name in write.filled if not was_filled(name, old.get(name), new.get(name))),
        *(name for name, asked in write.conditions.items() if not is_met(asked, old.get(name), new.get(name))),
    ]


def _grew(old: object, new: object, amount: int | float) -> bool:
    start, end, step = number(0 if is_blank(old) else old), number(new), number(amount)
    if start is None or end is None or step is None:
        return False
    # The app may have added in binary, where 0.1 and 0.2 do not make 0.3.
    return start + step == end or (isinstance(new, float) and float(start) + amount == new)


def is_asked_for(change: Change, expected: Expected) -> bool:
    return any(matches_write(change, write) for write in expected.writes)
