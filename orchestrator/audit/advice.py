"""Advice: the edits to an experiment file that an audit proposes, and how each is written in TOML."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from readproof.journal.case import Noise, Operation, Scalar
from readproof.orchestrator.audit.analysis.columns import Added, Filled, Pinned
from readproof.orchestrator.audit.analysis.conditions import Conditional

Values = dict[str, Pinned | Added | Filled | Conditional]


@dataclass(frozen=True)
class NewWrite:
    """A write that a task should expect."""

    op: Operation
    table: str
    where: Values
    values: Values
    optional: bool = False

    def written(self) -> dict[str, Any]:
        parts = {"where": written_values(self.where), "values": written_values(self.values), "optional": self.optional}
        return {self.op: self.table} | {key: part for key, part in parts.items() if part}


@dataclass
class TaskAdvice:
    """The edits to one task's `expect`. A write that it has already is given by its place there, from 0."""

    values: dict[int, tuple[str, Values]] = field(default_factory=dict)
    # Deletes that the app carries out as updates.
    soft_deletes: dict[int, tuple[str, Values]] = field(default_factory=dict)
    writes: list[NewWrite] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.values or self.soft_deletes or self.writes)

    def all_values(self) -> list[tuple[str, Values]]:
        """Every table with the values that are to be expected in it, or to pick its row."""
        new = [(write.table, part) for write in self.writes for part in (write.where, write.values)]
        return [*self.values.values(), *self.soft_deletes.values(), *new]

    def filled(self) -> list[tuple[str, str]]:
        return [(table, c) for table, values in self.all_values() for c, v in values.items() if isinstance(v, Filled)]


@dataclass
class Advice:
    """Every edit that an audit proposes. `withheld` says for each task that gave none why it did not."""

    tasks: dict[str, TaskAdvice] = field(default_factory=dict)
    noise: list[Noise] = field(default_factory=list)
    dropped: list[Noise] = field(default_factory=list)
    codes: dict[tuple[str, str], dict[str, Scalar]] = field(default_factory=dict)
    settle: float | None = None
    withheld: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.tasks or self.noise or self.dropped or self.settle)

    def noise_after(self, rules: Iterable[Noise]) -> list[Noise]:
        return [rule for rule in rules if rule not in self.dropped] + self.noise

    def noise_entries(self, rules: Iterable[Noise], also: Collection[str] = ()) -> dict[tuple[str, Operation], object]:
        """Each key of `[noise]` that changes, and those of the tables in `also`, with what it then holds or None."""
        final = self.noise_after(rules)
        edited = (*self.noise, *self.dropped, *(rule for rule in final if rule.table in also))
        keys = sorted({(rule.table, op) for rule in edited for op in rule.ops})
        return {(table, op): _entry([r for r in final if r.table == table and op in r.ops]) for table, op in keys}

    def keep_unchanged(self, rules: Sequence[Noise]) -> None:
        """Take back the removal of rules that the runs call for again just as they are."""
        for (table, op), entry in self.noise_entries(rules).items():
            if entry == _entry([rule for rule in rules if rule.table == table and op in rule.ops]):
                self.noise = [rule for rule in self.noise if (rule.table, *rule.ops) != (table, op)]
                self.dropped = [rule for rule in self.dropped if (rule.table, *rule.ops) != (table, op)]


def written_values(values: Values) -> dict[str, object]:
    return {name: _written_value(value) for name, value in values.items()}


def _written_value(value: Pinned | Added | Filled | Conditional) -> object:
    match value:
        case Pinned():
            return value.template
        case Added():
            return {"add": value.amount}
        case Filled():
            return {"filled": True}
        case Conditional():
            return value.written


def noise_line(rule: Noise) -> str:
    return line((rule.table, rule.ops[0]), _entry([rule]))


def line(keys: Iterable[str], value: object) -> str:
    return f"{'.'.join(tomlkit.key(key).as_string() for key in keys)} = {inline(value)}"


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(line([key], item) for key, item in value.items())} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return str(tomlkit.item(value).as_string())


def _entry(rules: list[Noise]) -> object:
    if any(not rule.columns and not rule.where for rule in rules):
        return True
    # Rules for the same rows become one.
    merged: dict[tuple[str, bool], tuple[Noise, set[str]]] = {}
    for rule in rules:
        merged.setdefault((repr(sorted(rule.where.items())), not rule.columns), (rule, set()))[1].update(rule.columns)
    tables: list[dict[str, object]] = [
        {key: part for key, part in (("columns", sorted(columns)), ("where", dict(rule.where))) if part}
        for rule, columns in merged.values()
    ]
    if len(tables) == 1:
        return tables[0] if "where" in tables[0] else tables[0]["columns"]
    return tables or None
