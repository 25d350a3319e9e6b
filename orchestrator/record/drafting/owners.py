"""The lines of `[owners]` that a recorded task calls for."""

from collections.abc import Sequence

from readproof.journal.snapshot import Snapshot
from readproof.orchestrator.audit.advice import NewWrite
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import Pinned
from readproof.orchestrator.record.replaying.subjects import Subject
from readproof.workers.agents.replay import Script


def subjects_table(subject: Subject | None, main: NewWrite) -> str:
    """The table of those whose records are written. A record that is known by its parent's name is that parent's."""
    if subject is None or (subject.save and not subject.save.is_plain):
        return main.table
    return next((shown.through[1] for shown in subject.shown.values() if shown.through), subject.table)


def _looked_up_by(write: NewWrite, solution: Script) -> str | None:
    """The column for the name under which a new record was reached before it existed, as a wiki's page is."""
    clicked = {step.click for step in solution} & {step.type for step in solution} - {None}
    found = (
        column for column, value in write.values.items() if isinstance(value, Pinned) and value.template in clicked
    )
    return next(found, None) if write.op == "insert" else None


def owners_of(subject: Subject | None, writes: Sequence[NewWrite], solution: Script, read: Snapshot) -> dict[str, str]:
    """The subjects' own key, and in each other table the one column that leads to them."""
    root = subjects_table(subject, writes[0])
    if root not in read.tables or len(key := read.tables[root].key) != 1:
        return {}
    if subject is None and (name := _looked_up_by(writes[0], solution)):
        return {root: name}
    owners = {root: key[0]}
    for name, table in read.tables.items():
        columns = [column for column, target in table.references.items() if target == root]
        # That a user signed a row does not make it theirs.
        if len(columns) == 1 and not names.is_log(name) and not names.is_signature(columns[0]):
            owners.setdefault(name, columns[0])
    if subject:
        hops = [shown.through[0] for shown in subject.shown.values() if shown.through]
        owners |= {subject.table: hops[0]} if hops else {}
        keys = [f"{{{name}}}" for name in subject.keys] if root == subject.table else []
        for write in writes:
            found = (write.where | write.values).items()
            if columns := [column for column, value in found if isinstance(value, Pinned) and value.template in keys]:
                owners.setdefault(write.table, columns[0])
    return owners
