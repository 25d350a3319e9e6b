"""Noise rules for the rows that an app writes beside the record, as narrow as all runs together allow."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from readproof.common.digests import canonical
from readproof.common.templates import names_in
from readproof.journal.case import Noise, Scalar
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import Pinned, Samples, changed_columns, explain
from readproof.orchestrator.audit.analysis.pairing import rule_for
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.scorer.judging.values.comparison import is_blank

# More rows than this in one table are not named one by one.
MOST_ROWS = 4
_INDEX_PARTS = {"config", "content", "data", "docsize", "idx", "segdir", "segments", "stat"}


def side_rules(changes: Samples, owners: Mapping[str, str], checked: Collection[tuple[str, str]]) -> Iterator[Noise]:
    """`checked` are the tables and columns in which an agent's choice is known to show."""
    groups: defaultdict[tuple[str, str], list[tuple[Trial, Change]]] = defaultdict(list)
    for trial, change in changes:
        groups[change.table, change.op].append((trial, change))
    for (table, op), samples in groups.items():
        trial, change = samples[0]
        if index := search_index(table, trial):
            yield from (Noise(index, (each,)) for each in ("insert", "update", "delete"))
        elif op == "update":
            yield from _update_rules(samples)
        else:
            # In a log, what was done depends on the route. Who did it, and to what kind of record, does not.
            columns = [column for column in change.states[0] if column not in trial.table(table).key]
            telling = [column for column in columns if names.is_actor_or_kind(column) or not names.is_log(table)]
            where = shared_values(samples, telling, constant=True)
            where |= shared_values(samples, (column for column in columns if (table, column) in checked), blank=True)
            if all(trial.case.expected.writes for trial, _ in samples):
                where |= _subject_of(samples, owners.get(table))
            yield rule_for(change, where=where)


def search_index(table: str, trial: Trial) -> str | None:
    """The pattern for the tables in which SQLite keeps a full-text index. It rewrites older rows as it sees fit."""
    stem = table.rpartition("_")[0]
    parts = {name.removeprefix(f"{stem}_") for name in trial.after.tables if name.startswith(f"{stem}_")}
    return f"{glob.escape(stem)}_*" if parts & {"docsize", "segdir"} and parts <= _INDEX_PARTS else None


def _subject_of(samples: Samples, owner: str | None) -> dict[str, Scalar]:
    """Whose rows they are. A log of visits is not asked, since looking at another's record is no harm."""
    change = samples[0][1]
    if owner:
        return shared_values(samples, [owner])
    is_asked = names.is_history(change.table) or change.op == "delete"
    references = filter(names.is_reference, change.states[0]) if is_asked else ()
    return {column: value for column, value in shared_values(samples, references).items() if any(names_in(value))}


def shared_values(
    samples: Samples, columns: Iterable[str], *, constant: bool = False, blank: bool = False
) -> dict[str, Scalar]:
    """What `where` can say of all these rows. Unless it must be `constant`, a value may follow a parameter."""
    rows = [(trial, Change(change.table, new=change.states[0])) for trial, change in samples]
    found = {column: explain(column, rows, parameters=not constant) for column in columns}
    return {c: v.template for c, v in found.items() if isinstance(v, Pinned) and (blank or not is_blank(v.template))}


def _update_rules(samples: Samples) -> Iterator[Noise]:
    trial, change = samples[0]
    key = trial.table(change.table).key
    if len(where := shared_values(samples, key)) == len(key):
        yield rule_for(change, changed_columns(samples), where)
        return
    rows: defaultdict[bytes, list[tuple[Trial, Change]]] = defaultdict(list)
    for trial, change in samples:
        rows[canonical([change.states[0].get(column) for column in key])].append((trial, change))
    # A row that only some runs of a task change depends on the parameters, and those not run would need others.
    steady = all(
        {id(trial) for trial, _ in row} >= {id(t) for t, _ in samples if t.case.task == row[0][0].case.task}
        for row in rows.values()
    )
    if steady and len(rows) <= 2 * MOST_ROWS:
        yield from (rule_for(change, changed_columns(row), shared_values(row, key)) for row in rows.values())
    else:
        yield rule_for(change, changed_columns(samples))
