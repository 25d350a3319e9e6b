"""A case that does not fit its store would misjudge every agent, so it is refused before one runs."""

from collections.abc import Iterable, Iterator

from readproof.common.digests import canonical
from readproof.common.errors import InputError, nearest
from readproof.journal.case import Case
from readproof.journal.conditions import KeyOf
from readproof.journal.snapshot import Row, Snapshot
from readproof.scorer.judging.binding import conditions_of
from readproof.scorer.judging.evidence import describe_write
from readproof.scorer.judging.subjects import creates_subject, rows_selected_by


def check_names(cases: Iterable[Case], read: Snapshot) -> None:
    for case in cases:
        for place, name, wanted in _named(case, read):
            if (table := read.tables.get(name)) is None:
                hint = nearest(name, read.tables) or f"; it has {', '.join(list(read.tables)[:40]) or 'none'}"
                raise InputError(f"{place}: the store has no table {name!r}{hint}")
            # A table without rows does not show its columns.
            known = table.columns
            for column in wanted if known else ():
                if column not in known and (hint := nearest(column, known) or _columns_hint(table.rows, known)):
                    raise InputError(f"{place}: table {name} has no column {column!r}{hint}")
        _check_subject(case, read)
        for key in _references(case):
            table = read.tables[key.table]
            if not key.column and len(table.key) != 1 and (table.key or table.rows):
                raise InputError(
                    f"task {case.task}: table {key.table} has no key of one column, so say which one `key_of` means, "
                    'as in column = "number"'
                )


def _references(case: Case) -> list[KeyOf]:
    return [condition for condition in conditions_of(case.expected) if isinstance(condition, KeyOf)]


def check_targets(case: Case, baseline: Snapshot) -> None:
    """Where `where` fits two rows, a write to the wrong one of them would pass."""
    writes = case.expected.writes
    for write in filter(lambda write: write.where, writes):
        count = len(set(map(canonical, rows_selected_by(write, baseline))))
        if count > writes.count(write) or not (count or write.optional):
            raise InputError(f"case {case.case_id}: {describe_write(write)} fits {count} rows, and must pick one")


def _check_subject(case: Case, read: Snapshot) -> None:
    expected = case.expected
    owned = [write for write in expected.required if write.table in expected.owners]
    if expected.subject is not None or not owned:
        return
    for write in owned:
        table = read.tables[write.table]
        # A table with neither rows nor a key may turn out to hold the subjects themselves.
        unknown = not table.rows and not table.key
        names_subject = write.where or expected.owners[write.table] in write.columns
        if unknown or names_subject or creates_subject(write, expected, read, read):
            return
    raise InputError(
        f"task {case.task} does not say whose record the new row of {owned[0].table} is: "
        f"add {expected.owners[owned[0].table]} to its values, or give the task a subject"
    )


def _columns_hint(rows: Iterable[Row], known: set[str]) -> str:
    """Nothing for a table whose rows differ in their fields, since a new row may then have another."""
    return f"; it has {', '.join(sorted(known))}" if all(len(row) == len(known) for row in rows) else ""


def _named(case: Case, read: Snapshot) -> Iterator[tuple[str, str, Iterable[str]]]:
    for write in case.expected.writes:
        yield f"task {case.task}", write.table, [*sorted(write.columns), *write.where, *write.exact]
    for key in _references(case):
        yield f"task {case.task}, key_of", key.table, filter(None, [key.column])
    for rule in case.expected.noise:
        # A pattern may cover tables that have no such column.
        if rule.where and rule.table in read.tables:
            yield "[noise]", rule.table, rule.where
    for table, column in case.expected.owners.items():
        yield "[owners]", table, [column]
    for table, columns in case.sensitive.columns.items():
        yield "[sensitive]", table, columns
