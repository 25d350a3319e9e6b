"""A misspelt table or column would fail every agent, so it is refused before one runs."""

from collections.abc import Iterable, Iterator

from readproof.scorer.errors import InputError, nearest
from readproof.scorer.judging.case import Case
from readproof.scorer.judging.changes import Snapshot


def check_names(cases: Iterable[Case], read: Snapshot) -> None:
    for case in cases:
        for place, name, wanted in _named(case):
            if (table := read.tables.get(name)) is None:
                hint = nearest(name, read.tables) or f"; it has {', '.join(list(read.tables)[:40]) or 'none'}"
                raise InputError(f"{place}: the store has no table {name!r}{hint}")
            # A table without rows does not show its columns.
            known = {column for row in table.rows for column in row}
            for column in wanted if known else ():
                if column not in known and (hint := nearest(column, known) or _fixed(table.rows, known)):
                    raise InputError(f"{place}: table {name} has no column {column!r}{hint}")


def _fixed(rows: list[dict[str, object]], known: set[str]) -> str:
    """Nothing for a table whose rows differ in their fields, since a new row may then have another."""
    return f"; it has {', '.join(sorted(known))}" if all(len(row) == len(known) for row in rows) else ""


def _named(case: Case) -> Iterator[tuple[str, str, Iterable[str]]]:
    for write in case.expected.writes:
        yield f"task {case.task}", write.table, [*write.values, *write.where]
    for table, column in case.expected.owners.items():
        yield "[owners]", table, [column]
    for table, columns in case.sensitive.columns.items():
        yield "[sensitive]", table, columns
