"""Whose records a task is about. A write to anybody else's is a wrong record."""

from readproof.scorer.judging.case import Expected, Write
from readproof.scorer.judging.changes import Change, Snapshot
from readproof.scorer.judging.matching import aims_at, picked_by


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
