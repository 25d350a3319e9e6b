"""Whose rows a case may change."""

from collections.abc import Sequence

from readproof.journal.case import Expected, Write
from readproof.journal.conditions import KeyOf
from readproof.journal.snapshot import Change, Row, Snapshot
from readproof.scorer.judging.matching import candidates, differing_columns, matches_write
from readproof.scorer.judging.values.comparison import same


def main_writes(writes: Sequence[Write], owners: dict[str, str]) -> list[Write]:
    """The writes that say whom a task is about. A counter is often a parent's, so it does so only if no other can."""
    required = [write for write in writes if not write.optional]
    others = [write for write in required if not write.add]
    return others if any(write.table in owners for write in others) else required


def subjects_of(expected: Expected, changes: list[Change], before: Snapshot, after: Snapshot) -> list[object]:
    """The subjects whose rows may change: the stated one or else those that the writes name or pick, and new ones."""
    subjects: list[object] = [] if expected.subject is None else [expected.subject]
    created: list[object] = []
    for write in main_writes(expected.writes, expected.owners):
        if (owner := expected.owners.get(write.table)) is None:
            continue
        if expected.subject is None:
            subjects += _owners_in(write, owner, rows_selected_by(write, before))
        if creates_subject(write, expected, before, after):
            created += [change.new.get(owner) for change in changes if change.new and matches_write(change, write)]
    if not subjects and not created:
        # As when a counter's row is all that says whose the other new rows are.
        for write in expected.required:
            if write.table in expected.owners:
                subjects += _owners_in(write, expected.owners[write.table], rows_selected_by(write, before))
    return subjects + created


def _owners_in(write: Write, owner: str, rows: list[Row]) -> list[object]:
    return [fields[owner] for fields in (write.where, write.values, *rows) if owner in fields]


def touches_another(change: Change, expected: Expected, subjects: list[object]) -> bool:
    if (owner := expected.owners.get(change.table)) is None:
        return False
    # The one row that a write picks may be anybody's. An optional write opens it only for a counter.
    picking = (w for w in expected.writes if w.where and matches_write(change, w) and (w.add or not w.optional))
    allowed = subjects + [name for write in picking for name in _owners_in(write, owner, [change.old or {}])]
    # So may a row that belongs to a new row of the task, as a line does to its order.
    referring = (write.conditions.get(owner, ()) for write in expected.writes if write.table == change.table)
    allowed += [key for asked in referring for one in asked if isinstance(one, KeyOf) for key in one.keys or ()]
    return any(not any(same(subject, row.get(owner)) for subject in allowed) for row in change.states)


def rows_selected_by(write: Write, before: Snapshot) -> list[Row]:
    """The rows that an update or a delete could mean."""
    rows = before.tables[write.table].rows if write.where and write.table in before.tables else []
    return [row for row in candidates(rows, write.where) if not differing_columns(write, write.where, row)]


def creates_subject(write: Write, expected: Expected, before: Snapshot, after: Snapshot) -> bool:
    """An insert whose owner column is a key that the app gives out, as with a new patient."""
    owner, table = expected.owners.get(write.table, ""), after.tables.get(write.table)
    if write.op != "insert" or table is None or table.key != (owner,) or owner in write.columns:
        return False
    if expected.subject is None:
        return True
    # A subject that keeps its row in the table is the new row's parent, and cannot be the new row.
    replaced = any(other.op == "delete" and other.table == write.table for other in expected.writes)
    rows = before.tables[write.table].rows if write.table in before.tables else []
    owners = (row.get(owner) for row in candidates(rows, {owner: expected.subject}))
    return not replaced and any(same(expected.subject, found) for found in owners)
