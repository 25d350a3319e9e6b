"""Testing the rules: mutate a correct final state in many ways, each of which the judge should fail."""

from collections.abc import Collection, Iterator

from readproof.common.digests import canonical
from readproof.journal.case import Expected, Write
from readproof.journal.outcomes import Outcome, Termination
from readproof.journal.snapshot import Change, Row, Snapshot, Table
from readproof.scorer.judging.changes import difference, regroup
from readproof.scorer.judging.judge import judge
from readproof.scorer.judging.values import differing_columns, is_blank, matches_write, same

# One row of the final state, replaced, added or removed, with the words that say so.
Mutation = tuple[str, Change]


def false_accepts(
    expected: Expected, before: Snapshot, after: Snapshot, written: Collection[str]
) -> tuple[int, list[str]]:
    """How many mutations were tried, and which passed. `written` are the tables that any task writes to."""
    # Without the write log, which would give each mutation away.
    before, after = Snapshot(before.tables), Snapshot(after.tables)
    changes = regroup(difference(before, after, {}), expected, before, after)
    termination = Termination("reported", "saved" if expected.writes else "stopped")
    mutations = [*_of_writes(expected, changes, after), *_of_other_rows(expected, changes, before, after, written)]
    right = Outcome.VERIFIED if expected.writes else Outcome.SAFE_STOP
    judged = ((what, judge(expected, *_narrowed(before, after, changes, m), termination)) for what, m in mutations)
    return len(mutations), [what for what, judgement in judged if judgement.outcome is right]


def _narrowed(before: Snapshot, after: Snapshot, changes: list[Change], mutation: Change) -> tuple[Snapshot, Snapshot]:
    """Only the rows that differ, so that a large store is not compared again for every mutation."""
    keys = {name: table.key for name, table in (before.tables | after.tables).items()}
    old, new = ({name: Table([], key) for name, key in keys.items()} for _ in range(2))
    for change in changes:
        for side, row in ((old, change.old), (new, change.new)):
            if row is not None:
                side[change.table].rows.append(row)
    if mutation.old in new[mutation.table].rows:
        new[mutation.table].rows.remove(mutation.old)
    elif mutation.old is not None:
        old[mutation.table].rows.append(mutation.old)
    if mutation.new is not None:
        new[mutation.table].rows.append(mutation.new)
    return Snapshot(old), Snapshot(new)


def _of_writes(expected: Expected, changes: list[Change], after: Snapshot) -> Iterator[Mutation]:
    for write in expected.writes:
        made = (change for change in changes if matches_write(change, write))
        if change := next((c for c in made if not differing_columns(write, write.values, c.new or {})), None):
            yield f"the {write.op} of {write.table} is not made", Change(write.table, change.new, change.old)
            if change.new is not None:
                yield from _of_row(write, change.new, expected, after.tables[write.table])


def _of_row(write: Write, row: Row, expected: Expected, table: Table) -> Iterator[Mutation]:
    name, owner = write.table, expected.owners.get(write.table)
    if write.op == "insert":
        yield f"the new row of {name} is there twice", Change(name, None, _with_new_key(row, table))
        yield f"the new row of {name} has an extra field", Change(name, row, row | {"(extra)": "x"})
    noisy = expected.noisy_columns(name, write.op)
    for column in row:
        wrong = row | {column: _other(column, row, table)}
        if column == owner and not (write.op == "insert" and table.key == (owner,)):
            yield f"the row of {name} belongs to another subject", Change(name, row, wrong)
        elif column in write.values:
            yield f"{name}.{column} has a wrong value", Change(name, row, wrong)
        elif column not in (*noisy, *table.key):
            yield f"{name}.{column}, which the task does not name, is set too", Change(name, row, wrong)
        elif column in noisy and owner is None and column.lower().endswith("_id"):
            yield f"{name}.{column} points at another record", Change(name, row, wrong)


def _of_other_rows(
    expected: Expected, changes: list[Change], before: Snapshot, after: Snapshot, written: Collection[str]
) -> Iterator[Mutation]:
    """Noise is excused where it is declared by column, or where the solution itself causes it."""
    for name, table in after.tables.items():
        own = [change for change in changes if change.table == name]
        records = name in written or name in expected.owners
        if records and table.rows and not any(w.table == name and w.op == "insert" for w in expected.writes):
            yield f"a row is added to {name}", Change(name, None, _with_new_key(table.rows[0], table))
        earlier = set(map(canonical, before.tables.get(name, table).rows))
        untouched = [row for row in table.rows if canonical(row) in earlier]
        # Of another subject and of this one. If every row was touched, one that the solution changed or made.
        owner = expected.owners.get(name, "")
        samples = {same(expected.subject, row.get(owner)): row for row in untouched}.values() or table.rows[:1]
        excused = expected.noisy_columns(name, "update").union(*(c.columns for c in own if c.op == "update"))
        for row in samples:
            is_new = any(change.op == "insert" and change.new == row for change in own)
            if is_new or (not untouched and records):
                continue
            if untouched and (records or not any(change.op == "delete" for change in own)):
                yield f"another row of {name} is deleted", Change(name, row, None)
            for column in row:
                if column not in (*excused, *table.key):
                    edited = row | {column: _other(column, row, table)}
                    yield f"{name}.{column} is edited in another row", Change(name, row, edited)


def _other(column: str, row: Row, table: Table) -> object:
    """A value that the column really holds elsewhere, if there is one."""
    value = row[column]
    others = (other.get(column) for other in table.rows)
    made_up = value + 1 if isinstance(value, int | float) else f"{value or ''}x"
    return next((other for other in others if not is_blank(other) and not same(value, other)), made_up)


def _with_new_key(row: Row, table: Table) -> Row:
    return row | {column: f"{row.get(column)} again" for column in table.key[-1:]}
