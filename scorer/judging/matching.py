"""Which change answers which expected write, where a store's keys are missing or misleading."""

from collections.abc import Iterator

from readproof.journal.case import Expected, Scalar, Write
from readproof.journal.snapshot import Change, Row, Snapshot
from readproof.scorer.judging.values import is_blank, same


def aims_at(change: Change, write: Write) -> bool:
    if change.undone or (change.table, change.op) != (write.table, write.op):
        return False
    return not differing(write, write.where, change.old or {})


def differing(write: Write, wanted: dict[str, Scalar], row: Row) -> list[str]:
    return [
        name
        for name, value in wanted.items()
        if not (name in write.blank and is_blank(value) and is_blank(row.get(name)))
        and (name not in row or not same(value, row[name], exact=name in write.exact))
    ]


def picked_by(write: Write, before: Snapshot) -> list[Row]:
    """The rows that an update or a delete could mean."""
    rows = before.tables[write.table].rows if write.where and write.table in before.tables else []
    return [row for row in rows if not differing(write, write.where, row)]


def as_meant(changes: list[Change], expected: Expected, before: Snapshot, after: Snapshot) -> list[Change]:
    """Two reads show an update without a key as a delete and an insert, and a reused id as an update."""
    keyed = {name for read in (before, after) for name, table in read.tables.items() if table.key}
    changes = [part for change in changes for part in _split(change, expected)]
    for gone in [c for c in changes if c.op == "delete" and not c.undone and c.table not in keyed]:
        come = (c for c in changes if c.op == "insert" and not c.undone and c.table == gone.table)
        updates = [(Change(gone.table, gone.old, new.new), new) for new in come]
        foreseen = [pair for pair in updates if _is_foreseen(pair[0], expected)]
        if likely := foreseen or [pair for pair in updates if _looks_edited(gone, *pair, expected)]:
            update, new = min(likely, key=lambda pair: len(pair[0].columns))
            changes[changes.index(gone)] = update
            changes.remove(new)
    return changes


def _is_foreseen(update: Change, expected: Expected) -> bool:
    noisy = expected.noisy_columns(update.table, "update")
    return update.columns <= noisy or any(aims_at(update, write) for write in expected.writes)


def _looks_edited(gone: Change, update: Change, come: Change, expected: Expected) -> bool:
    """Taken for a delete and an insert, it could be declared only by letting whole rows go."""
    halves = (gone, come)
    if all(expected.ignores(half.table, half.op) for half in halves):
        return False
    asked = any(aims_at(half, write) for half in halves for write in expected.writes)
    return not asked and 2 * len(update.columns) <= len(gone.columns)


def _split(change: Change, expected: Expected) -> Iterator[Change]:
    gone, come = Change(change.table, old=change.old), Change(change.table, new=change.new)
    asked = [any(aims_at(part, write) for write in expected.writes) for part in (change, gone, come)]
    yield from (
        (gone, come) if change.op == "update" and not change.undone and asked == [False, True, True] else (change,)
    )


def subjects_of(expected: Expected, changes: list[Change], before: Snapshot, after: Snapshot) -> list[object]:
    """The one that is stated, those that the expected writes name or pick, and those that they create."""
    subjects: list[object] = [] if expected.subject is None else [expected.subject]
    for write in expected.writes:
        if (owner := expected.owners.get(write.table)) is None:
            continue
        subjects += [fields[owner] for fields in (write.where, write.values) if owner in fields]
        subjects += [row.get(owner) for row in picked_by(write, before)]
        if creates_subject(write, expected, after):
            subjects += [change.new.get(owner) for change in changes if change.new and aims_at(change, write)]
    return subjects


def creates_subject(write: Write, expected: Expected, read: Snapshot) -> bool:
    """An insert whose owner column is a key that the app gives out, as with a new patient."""
    owner, table = expected.owners.get(write.table), read.tables.get(write.table)
    is_key = table is not None and table.key == (owner,)
    return write.op == "insert" and is_key and owner not in write.values and expected.subject is None
