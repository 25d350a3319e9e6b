"""From the replays of a task's rows to the writes that it expects."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from readproof.common.templates import names_in
from readproof.journal.case import Noise, Scalar
from readproof.journal.conditions import ANY_ZONE
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.advice import NewWrite, Values, inline
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import (
    Added,
    Filled,
    Pinned,
    Samples,
    changed_columns,
    explain,
    is_clock,
    is_secret,
)
from readproof.orchestrator.audit.analysis.conditions import Conditional, exact_condition, loose_condition
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.record.replaying.cascades import Link
from readproof.orchestrator.record.replaying.choices import Choice, parameter_name
from readproof.orchestrator.record.replaying.saves import Place, Save
from readproof.orchestrator.record.replaying.trying import Run, Trier
from readproof.scorer.judging.values.clock import moment
from readproof.scorer.judging.values.comparison import is_blank, same


@dataclass
class Expectation:
    """A task's writes with the rows, codes and noise that they need, and the `reasons` for each."""

    rows: list[Parameters]
    writes: list[NewWrite] = field(default_factory=list)
    codes: dict[tuple[str, str], Parameters] = field(default_factory=dict)
    noise: list[Noise] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


def required_saves(saves: Sequence[Save], choices: Sequence[Choice], trier: Trier) -> list[Save]:
    """The likeliest, those that follow a choice, and for a value that none of them keeps, the one that does."""
    effects = [(choice, {place for place, _ in trier.effects(choice)}) for choice in choices]
    plain = [save for save in saves if save.is_plain and not save.by_looking]
    kept = [saves[0], *(s for s in plain if s.place.op == "delete" or any(s.place in found for _, found in effects))]
    for choice, places in effects:
        if choice.kind != "picked" and not any(save.place in places for save in kept):
            kept += [save for save in saves if save.place in places][:1]
    kept += [save for save in plain if _holds_upload(save, trier.base)]
    # The audit gives no advice on a second change to a table of records, since that is what a mistake looks like.
    kept += [save for save in plain if any(save.place.table == other.place.table for other in kept)]
    return list({save.place: save for save in kept}.values())


def without_overruled(runs: list[Run], choices: Sequence[Choice], required: Sequence[Save], trier: Trier) -> list[Run]:
    """Where two options of many are stored alike, the app has overruled one, and its instruction could not be met."""
    for choice in (choice for choice in choices if choice.kind == "chosen"):
        columns = [found for found in trier.effects(choice) if any(found[0] == save.place for save in required)]
        stored = {run.trial.parameters[choice.name]: repr([run.value(*one) for one in columns]) for run in runs}
        shared = Counter(stored.values())
        if 2 * len(shared) > len(stored):
            runs = [run for run in runs if run is runs[0] or shared[stored[run.trial.parameters[choice.name]]] == 1]
    return runs


def _holds_upload(save: Save, run: Run) -> bool:
    values = [str(run.value(save.place, column)) for column in save.change.columns]
    return any(name in value or PurePath(name).stem == value for name in run.trial.case.files for value in values)


class Expecter:
    """The maker of a task's writes. It leaves out the columns that follow no choice, which the audit then settles.

    `may_code` says whether a column can have `[codes]` with these labels.
    """

    def __init__(
        self,
        trier: Trier,
        choices: Sequence[Choice],
        runs: Sequence[Run],
        secrets: Collection[str],
        may_code: Callable[[str, str, Parameters], bool],
    ) -> None:
        self._trier = trier
        self._runs = runs
        self._secrets = secrets
        self._may_code = may_code
        self._effects = [(choice, trier.effects(choice)) for choice in choices]
        parameters = [name for choice in choices for name in choice.recorded]
        self._found = Expectation([{name: run.trial.parameters[name] for name in parameters} for run in runs])

    def expect(self, saves: Sequence[Save], uneven: Sequence[Link]) -> Expectation:
        """`uneven` leads to the rows that go with a deleted record, in numbers that differ."""
        for save in saves:
            place = save.place
            samples = [(run.trial, run.changes[place]) for run in self._runs]
            where = {} if place.op == "insert" else self._where(place, samples)
            values = {} if place.op == "delete" else dict(self._values(place, samples)) or self._fixed(place, samples)
            self._found.writes.append(NewWrite(save.change.op, place.table, where, values))
        if uneven and (record := self._trier.cascade.record):
            # Under a name of its own, since a rule holds in every task that has its parameter.
            keys = [self._trier.cascade.key(run.changes) for run in self._runs]
            key = self._by_row(f"deleted {record.table}", keys).template
            for table, column in uneven:
                self._found.noise.append(Noise(table, ("delete",), where={column: key}))
                self._found.reasons.append(f"The rows of {table} go with their {record.table}, however many they are.")
        return self._found

    def _where(self, place: Place, samples: Samples) -> Values:
        trial, change = samples[0]
        old = [(trial, Change(place.table, old=change.old)) for trial, change in samples]
        usable = (name for name in change.states[0] if not is_secret(change, name))
        columns = trial.table(place.table).key or [c for c in usable if isinstance(change.states[0][c], Scalar)]
        where: Values = {}
        for column in columns:
            values = [change.states[0].get(column) for _, change in old]
            found = explain(column, old)
            where[column] = found if isinstance(found, Pinned) else self._by_row(column, values)
        return where

    def _values(self, place: Place, samples: Samples) -> Iterator[tuple[str, Pinned | Added | Filled | Conditional]]:
        # Several rows of one table are in the order of their keys, which is not that of the choices.
        is_alone = not any(other[:3] == place[:3] and other.number for other in self._trier.base.changes)
        for column in sorted(changed_columns(samples), key=list(samples[0][1].states[-1]).index):
            name, values = f"{place.table}.{column}", [run.value(place, column) for run in self._runs]
            causes = [choice for choice, found in self._effects if (place, column) in found]
            explained = explain(column, samples)
            template = explained.amount if isinstance(explained, Added) else explained and explained.template
            is_steady = (place, column) not in self._trier.varying and all(isinstance(v, Scalar) for v in values)
            file = exact_condition(column, samples, ())
            # A file's digest looks like that of a password.
            if is_secret(samples[0][1], column) and not file:
                continue
            if explained and any(names_in(template)) and (causes or len(set(values)) > 1):
                self._found.reasons.append(f"{name} follows {template} in every replay.")
                yield column, explained
            elif found := file or (causes and _inside(column, samples, is_steady)):
                self._found.reasons.append(f"{name} meets {inline(found.written)} in every replay.")
                yield column, found
            elif not is_steady:
                continue
            elif causes and is_clock(column, values[0], samples[0][0]) and not any(map(_is_date, causes)):
                if days := self._days_on(column, values):
                    self._found.reasons.append(f"{name} is some days after the day of the rollout, as each row says.")
                    yield column, days
            elif len(causes) == 1 and is_alone and (codes := self._codes(causes[0], values, place.table, column)):
                self._found.codes[place.table, column] = codes
                self._found.reasons.append(f"{name} holds a code for each label of {causes[0].label}.")
                yield column, Pinned(f"{{{causes[0].name}}}")
            elif causes:
                cause = " and ".join(choice.label for choice in causes)
                self._found.reasons.append(f"{name} is worked out from {cause}, so each row has the value for it.")
                yield column, self._by_row(column, values)

    def _codes(self, choice: Choice, values: list[object], table: str, column: str) -> Parameters:
        labels = [str(row[choice.name]) for row in self._found.rows]
        codes: Parameters = {label: v for label, v in zip(labels, values, strict=True) if isinstance(v, Scalar)}
        fits = all(same(codes[label], value) for label, value in zip(labels, values, strict=True))
        is_usable = choice.kind == "chosen" and fits and not any(map(is_blank, values))
        return codes if is_usable and self._may_code(table, column, codes) else {}

    def _days_on(self, column: str, values: Sequence[object]) -> Conditional | None:
        """Such as a due date. Written down as it is, it would be wrong tomorrow."""
        moments = [found for value in values if (found := moment(value))]
        if len(moments) < len(values):
            return None
        days = [(found.date() - run.trial.at.date()).days for found, run in zip(moments, self._runs, strict=True)]
        return Conditional({"today": True, "days": self._by_row(f"{column} days", days).template, "timezone": ANY_ZONE})

    def _by_row(self, column: str, values: Sequence[object]) -> Pinned:
        """As a parameter that no instruction mentions."""
        name = parameter_name(column, [*self._found.rows[0], *self._secrets], "stored")
        for row, value in zip(self._found.rows, values, strict=True):
            row[name] = value if isinstance(value, str | int | float) else ""
        return Pinned(f"{{{name}}}")

    def _fixed(self, place: Place, samples: Samples) -> Values:
        """For a write that holds no choice, such as marking a record as done."""
        trial, change = samples[0]
        columns = [c for c in changed_columns(samples) if c not in trial.table(place.table).key]
        filled = [column for column in columns if place.op == "update" or not is_blank(change.states[-1].get(column))]
        steady = (column for column in filled if (place, column) not in self._trier.varying)
        values: Values = {column: found for column in steady if (found := explain(column, samples))}
        # What only some saves change, as after an autosave, cannot be required. The time of the last save is surest.
        ranked = sorted(
            filled or changed_columns(samples),
            key=lambda column: (any(column not in one.columns for _, one in samples), not names.is_touch(column)),
        )
        return values or dict.fromkeys(ranked[:1], Filled())


def _is_date(choice: Choice) -> bool:
    return choice.kind != "picked" and bool(re.search(r"\d{4}|\d\D\d\d?\D\d|\d:\d", str(choice.recorded[choice.name])))


def _inside(column: str, samples: Samples, is_steady: bool) -> Conditional | None:
    """What a document has of the values that were entered. A plain value that is steady is better given whole."""
    found = loose_condition(column, samples, ())
    is_document = found is not None and isinstance(found.written, dict) and found.written.keys() & {"html", "json"}
    return found if found and any(names_in(found.written)) and (is_document or not is_steady) else None
