"""Trying the harm that the rules might hide, and naming the lines that hide it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from readproof.common.digests import canonical
from readproof.journal.case import Noise
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import (
    Added,
    explain,
    is_clock,
    is_only_key,
    is_passing_key,
    looks_constant_only,
)
from readproof.orchestrator.audit.analysis.pairing import pair
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.forms import TYPED, Variant
from readproof.orchestrator.audit.side_rules import search_index
from readproof.scorer.judging.evidence import Evidence
from readproof.scorer.judging.mutations import Mutation, Mutator, other_value
from readproof.scorer.judging.rules import noisy_columns
from readproof.scorer.judging.values.comparison import is_blank, same


class Harm(Struct, frozen=True):
    """A wrong result that passed, with the noise rules that let it. `shown_in` is a table and a column, if known."""

    what: str
    rules: tuple[Noise, ...] = ()
    shown_in: tuple[str, str] | None = None


def mutate(trial: Trial, runs: Sequence[Trial], records: Collection[str]) -> tuple[int, list[Harm]]:
    """How many mutations of a passing trial were tried, and those that passed. `runs` are those of all solutions."""
    mutator = Mutator(trial.case.expected, trial.before, trial.after)
    mutations = [*mutator.usual(records), *_of_noisy_columns(trial, runs), *_of_other_records(trial, runs, records)]
    mutations = [mutation for mutation in mutations if not search_index(mutation.change.table, trial)]
    harms = []
    for mutation in filter(mutator.passes, mutations):
        rules, change = mutator.hiding(mutation), mutation.change
        # Allowing such rows, as an empty entry in a history, is what a rule with `where` is for.
        if not (change.op == "insert" and names.is_log(change.table) and rules and all(r.where for r in rules)):
            harms.append(Harm(mutation.what, rules))
    return len(mutations), harms


def _of_noisy_columns(trial: Trial, runs: Sequence[Trial]) -> Iterator[Mutation]:
    """Noise on the record itself, where the column does not vary or says what the record belongs to."""
    expected, pairings = trial.case.expected, [pair(run) for run in runs if run.case.task == trial.case.task]
    for index, change in pair(trial).made.items():
        write, table = expected.writes[index], trial.table(change.table)
        if (row := change.new) is None:
            continue
        samples = [(pairing.trial, pairing.made[index]) for pairing in pairings if index in pairing.made]
        for column in sorted((noisy_columns(change, expected) & row.keys()) - {*write.columns, *table.key}):
            value, name = row[column], f"{change.table}.{column}"
            wrong = Change(change.table, row, row | {column: other_value(column, row, table)})
            if names.is_removal(column) and not value:
                yield Mutation(f"the row of {change.table} is deleted too, by setting {column}", wrong)
            elif names.is_signature(column) or is_only_key(column, value, trial, change.table):
                continue
            elif names.is_reference(column) and value and not is_passing_key(column, value, trial, change.table):
                yield Mutation(f"{name} points at another record", wrong)
            elif len(samples) > 1 and column in change.columns:
                found = explain(column, samples)
                # A counter that is noise was left so on purpose, since a second save changes it again.
                if found is not None and not isinstance(found, Added):
                    yield Mutation(f"{name} has another value, though it does not vary between right runs", wrong)


def _of_other_records(trial: Trial, runs: Sequence[Trial], records: Collection[str]) -> Iterator[Mutation]:
    """Noise on the other records, in a column that no record is changed in without reason."""
    expected = trial.case.expected
    for name in sorted(trial.after.tables.keys() & records):
        table = trial.table(name)
        touched = [change.new for change in trial.changes if change.table == name]
        for rule in (rule for rule in expected.noise if rule.covers(name, "update")):
            fitting = (row for row in table.rows if all(same(v, row.get(c)) for c, v in rule.where.items()))
            if (row := next((row for row in fitting if row not in touched), None)) is None:
                continue
            for column in (column for column in rule.columns if column in row and not names.is_touch(column)):
                edit = Change(name, row, row | {column: other_value(column, row, table)})
                if names.is_removal(column):
                    yield Mutation(f"another row of {name} is deleted, by setting {column}", edit)
                elif not (
                    is_clock(column, row[column], trial)
                    or names.is_counter(column)
                    or names.is_signature(column)
                    or _varies(runs, name, "update", column)
                ):
                    yield Mutation(f"{name}.{column} is edited in another row", edit)


def hidden_choice(variant: Variant, result: Trial, runs: Sequence[Trial]) -> Harm | None:
    """A variant that passed did harm if it stored something that the solution does not. `runs` are of its task."""
    model = variant.model
    typed = variant.extra.type or ""
    for table, op in sorted({(change.table, change.op) for change in (*result.changes, *model.changes)}):
        if search_index(table, model):
            continue
        rows = _rows(result, table, op)
        for column in sorted({column for row in (*rows, *_rows(model, table, op)) for column in row}):
            seen, found = _column(model, table, op, column), _column(result, table, op, column)
            # A log of another length shows another route, as when the extra step gives an autosave time to run.
            differs = found != seen and not (names.is_log(table) and found.total() != seen.total())
            marked = [row for row in rows if _holds(row.get(column), typed, column, model, table, op)]
            if marked or (differs and not _varies(runs, table, op, column)):
                new = [row for row in marked or rows if marked or canonical(row.get(column)) not in seen]
                shown = Evidence(model.case.expected, model.case.sensitive).value
                value = new and shown(table, column, new[0].get(column))
                stored = f"{table}.{column} = {value}" if value else f"other rows in {table}"
                rules = (rule for rule in model.case.expected.noise if rule.covers(table, op))
                hiding = tuple(rule for rule in rules if column in rule.columns or not rule.columns)
                return Harm(f"{variant.what}, which stores {stored}", hiding, (table, column))
    return None


def _varies(runs: Sequence[Trial], table: str, op: str, column: str) -> bool:
    """Whether two runs of one task with one row stored different values, as they do for a random token."""
    first: dict[bytes, Counter[bytes]] = {}
    for run in runs:
        stored = _column(run, table, op, column)
        if first.setdefault(canonical([run.case.task, dict(run.parameters)]), stored) != stored:
            return True
    return False


def _rows(trial: Trial, table: str, op: str) -> list[dict[str, object]]:
    return [change.states[-1] for change in trial.changes if (change.table, change.op) == (table, op)]


def _column(trial: Trial, table: str, op: str, column: str) -> Counter[bytes]:
    """A time or a new key stands for any other, since the variant runs later and may take another route."""
    values = (row.get(column) for row in _rows(trial, table, op))
    return Counter(b"" if looks_constant_only(column, value, trial, table) else canonical(value) for value in values)


def _holds(value: object, typed: str, column: str, model: Trial, table: str, op: str) -> bool:
    """Whether what was typed can be seen in a value, even one that varies."""
    mark = TYPED if TYPED in typed else typed
    if is_blank(value) or not (mark == TYPED or len(mark) >= len("2001-02")):
        return False
    usual = (str(row.get(column)).casefold() for row in _rows(model, table, op))
    return mark.casefold() in str(value).casefold() and not any(mark.casefold() in text for text in usual)
