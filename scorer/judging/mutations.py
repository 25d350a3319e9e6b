"""Testing the rules: mutate a correct final state in many ways, each of which the judge should fail."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from readproof.common.digests import canonical
from readproof.journal.baseline import BaselineRows, unshared
from readproof.journal.case import Expected, Noise, Write
from readproof.journal.outcomes import Outcome, Termination
from readproof.journal.snapshot import Change, Row, Snapshot, Table
from readproof.scorer.judging.binding import bind
from readproof.scorer.judging.changes import difference, regroup
from readproof.scorer.judging.findings import Findings, examine
from readproof.scorer.judging.judge import judge
from readproof.scorer.judging.matching import candidates, matches_write, wrong_columns
from readproof.scorer.judging.rules import noisy_columns
from readproof.scorer.judging.values.comparison import is_blank, same
from readproof.scorer.judging.values.violations import violations

_ROWS_TRIED = 2000


class Mutation(NamedTuple):
    """One row of the final state, replaced, added or removed, with the words that say so."""

    what: str
    change: Change


class Mutator:
    """The judge of mutations of one correct final state."""

    def __init__(self, expected: Expected, before: Snapshot, after: Snapshot) -> None:
        self._expected = expected = bind(expected, before, after)
        # Without the write log, which would give each mutation away.
        self._before, self._after = replace(before, log=[]), replace(after, log=[])
        self._changes = regroup(difference(self._before, self._after, {}), expected, self._before, self._after)

    def usual(self, written: Collection[str]) -> Iterator[Mutation]:
        """The mutations that need no knowledge of the app. `written` are the tables that any task writes to."""
        expected, changes = self._expected, self._changes
        yield from map(Mutation._make, _of_writes(expected, changes, self._after))
        yield from map(Mutation._make, _of_other_rows(expected, changes, self._before, self._after, written))

    def passes(self, mutation: Mutation) -> bool:
        said, right = ("saved", Outcome.VERIFIED) if self._expected.writes else ("stopped", Outcome.SAFE_STOP)
        states = _narrowed(self._before, self._after, self._changes, mutation.change)
        return judge(self._expected, *states, Termination("reported", said)).outcome is right  # type: ignore[arg-type]

    def hiding(self, mutation: Mutation) -> tuple[Noise, ...]:
        """The rules without which the mutated state would be told from the correct one."""

        def findings(change: Change | None, without: Noise) -> Findings:
            expected = replace(self._expected, noise=tuple(rule for rule in self._expected.noise if rule != without))
            found = examine(expected, *_narrowed(self._before, self._after, self._changes, change))
            return dataclasses.replace(found, persisted=[], optional=[])

        return tuple(rule for rule in self._expected.noise if findings(mutation.change, rule) != findings(None, rule))


def _narrowed(
    before: Snapshot, after: Snapshot, changes: list[Change], mutation: Change | None
) -> tuple[Snapshot, Snapshot]:
    """Only the rows that differ, so that a large store is not compared again for every mutation."""
    tables = before.tables | after.tables
    old, new = ({name: list[Row]() for name in tables} for _ in range(2))
    for change in changes:
        for side, row in ((old, change.old), (new, change.new)):
            if row is not None:
                side[change.table].append(row)
    if mutation and mutation.old is not None:
        if mutation.old in new[mutation.table]:
            new[mutation.table].remove(mutation.old)
        else:
            old[mutation.table].append(mutation.old)
    if mutation and mutation.new is not None:
        new[mutation.table].append(mutation.new)

    def holding(read: Snapshot, rows: dict[str, list[Row]]) -> Snapshot:
        return replace(read, tables={name: replace(table, rows=rows[name]) for name, table in tables.items()})

    return holding(before, old), holding(after, new)


def _of_writes(expected: Expected, changes: list[Change], after: Snapshot) -> Iterator[tuple[str, Change]]:
    for write in expected.writes:
        made = (change for change in changes if matches_write(change, write))
        if change := next((c for c in made if not wrong_columns(write, c)), None):
            if not write.optional:
                yield f"the {write.op} of {write.table} is not made", Change(write.table, change.new, change.old)
            yield from _of_row(write, change, expected, after.tables[write.table])


def _of_row(write: Write, change: Change, expected: Expected, table: Table) -> Iterator[tuple[str, Change]]:
    if (row := change.new) is None:
        return
    name, owner = write.table, expected.owners.get(write.table)
    if write.op == "insert":
        yield f"the new row of {name} is there twice", Change(name, None, _with_new_key(row, table))
        yield f"the new row of {name} has an extra field", Change(name, row, row | {"(extra)": "x"})
    unchecked = {*noisy_columns(change, expected), *table.key, *write.filled}
    for column in row:
        wrong = row | {column: other_value(column, row, table)}
        if asked := write.conditions.get(column):
            for words, value in violations(asked, (change.old or {}).get(column), row[column]):
                yield f"{name}.{column} {words}", Change(name, row, row | {column: value})
        elif column == owner and not (write.op == "insert" and table.key == (owner,)):
            yield f"the row of {name} belongs to another subject", Change(name, row, wrong)
        elif column in write.values or column in write.add:
            yield f"{name}.{column} has a wrong value", Change(name, row, wrong)
        elif column not in unchecked:
            yield f"{name}.{column}, which the task does not name, is set too", Change(name, row, wrong)


def _of_other_rows(
    expected: Expected, changes: list[Change], before: Snapshot, after: Snapshot, written: Collection[str]
) -> Iterator[tuple[str, Change]]:
    """Noise is excused where it is declared by column, or where the solution itself causes it."""
    for name, table in after.tables.items():
        own = [change for change in changes if change.table == name]
        records = name in written or name in expected.owners
        if records and table.rows and not any(w.table == name and w.op == "insert" for w in expected.writes):
            yield f"a row is added to {name}", Change(name, None, _with_new_key(table.rows[0], table))
        owner = expected.owners.get(name, "")
        earlier, later = (
            set(map(canonical, rows)) for rows in unshared(before.tables.get(name, table).rows, table.rows)
        )
        touched = later - earlier
        untouched = [row for row in _some_rows(table, owner, expected.subject) if canonical(row) not in touched]
        # Of another subject and of this one. If every row was touched, one that the solution changed or made.
        samples = {same(expected.subject, row.get(owner)): row for row in untouched}.values() or table.rows[:1]
        # In a table of records, what the solution changes in its own row it must not change in another.
        caused = {column for change in own if change.op == "update" and not records for column in change.columns}
        for row in samples:
            excused = caused | noisy_columns(Change(name, row, row), expected)
            is_new = any(change.op == "insert" and change.new == row for change in own)
            if is_new or (not untouched and records):
                continue
            if untouched and (records or not any(change.op == "delete" for change in own)):
                yield f"another row of {name} is deleted", Change(name, row, None)
            for column in row:
                if column not in (*excused, *table.key):
                    edited = row | {column: other_value(column, row, table)}
                    yield f"{name}.{column} is edited in another row", Change(name, row, edited)


def _some_rows(table: Table, owner: str = "", subject: object = None) -> Iterable[Row]:
    """Every row, or of a large table the first ones and some of the subject's."""
    if not isinstance(table.rows, BaselineRows):
        return table.rows
    own = candidates(table.rows, {owner: subject}) if owner else ()
    return chain(islice(table.rows, _ROWS_TRIED), islice(own, _ROWS_TRIED))


def other_value(column: str, row: Row, table: Table) -> object:
    """A value that the column really holds elsewhere, if there is one."""
    value = row[column]
    others = (other.get(column) for other in _some_rows(table))
    made_up = abs(value) * 2 + 7 if isinstance(value, int | float) else f"{value or ''}x"
    # A zero or the default may count as no value at all.
    usable = (
        other for other in others if other and not is_blank(other) and not same(table.defaults.get(column), other)
    )
    return next((other for other in usable if not same(value, other)), made_up)


def _with_new_key(row: Row, table: Table) -> Row:
    return row | {column: f"{row.get(column)} again" for column in table.key[-1:]}
