"""The tasks of an experiment file, and the rules that hold for all of them."""

import os
import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self, runtime_checkable

from msgspec import Meta, Struct
from msgspec.structs import replace

from readproof.common.errors import InputError, nearest
from readproof.common.secrets import SHORTEST, placeholder
from readproof.common.templates import fill_text, fill_value
from readproof.journal.case import Case, Expected, Noise, Scalar, Sensitive, Write
from readproof.journal.meta import Split
from readproof.journal.snapshot import storable
from readproof.orchestrator.config.changes import WriteTemplate, parse_noise, parse_writes
from readproof.orchestrator.config.conditions import ConditionReader
from readproof.orchestrator.config.rows import Parameters, read_rows, scalars, split_rows
from readproof.orchestrator.config.scripts import parse_script, read_scripts
from readproof.orchestrator.config.toml import one_or_many, section
from readproof.orchestrator.config.uploads import files_by_name, hashes_of
from readproof.scorer.judging.subjects import main_writes
from readproof.scorer.judging.values.comparison import is_blank, same
from readproof.workers.agents.replay import Script


class Task(Protocol):
    """A kind of work for an agent, which gives one case for each seed."""

    @property
    def rows(self) -> Sequence[Parameters]:
        """The parameters that seeds take in turn. Empty if each seed draws its own."""

    @property
    def holds_out(self) -> bool:
        """Whether its held-out cases differ from its training cases."""

    @property
    def solution(self) -> Script | None: ...

    def with_rows(self, split: Split) -> Self: ...

    def parameters(self, seed: int) -> Parameters:
        """What a script can refer to."""

    def case(self, seed: int) -> Case: ...


@runtime_checkable
class WithFiles(Protocol):
    """A task that gives its agent files to upload."""

    def files(self, seed: int) -> dict[str, Path]: ...


@dataclass(frozen=True)
class Rules:
    """The grading rules that hold for every task of an experiment file, such as `[owners]` and `[noise]`."""

    owners: dict[str, str] = field(default_factory=dict)
    noise: tuple[Noise, ...] = ()
    # For a table and a column, what is stored for each label.
    codes: dict[tuple[str, str], Parameters] = field(default_factory=dict)
    sensitive: dict[str, tuple[str, ...]] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, written: dict[str, Any], file: Path) -> "Rules":
        def entries(name: str, kind: Any) -> dict[str, Any]:
            table = section(written.get(name, {}), dict[str, object], f"{file}: {name}")
            return {key: section(value, kind, f"{file}: {name}.{key}") for key, value in sorted(table.items())}

        noise = tuple(
            rule
            for table, entry in entries("noise", dict[str, object]).items()
            for rule in parse_noise(table, entry, f"{file}: noise.{table}")
        )
        codes = {
            (table, column): scalars(labels, f"{file}: codes.{table}.{column}")
            for table, columns in entries("codes", dict[str, object]).items()
            for column, labels in columns.items()
        }
        declared = entries("secrets", str)
        for name, source in declared.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A) or source not in ("environment", "random"):
                raise InputError(
                    f'{file}: secrets.{name} must be a variable\'s name, set to "environment" or "random"; '
                    "the value itself does not belong in the file"
                )
        return cls(entries("owners", str), noise, codes, entries("sensitive", tuple[str, ...]), declared)

    def secret_values(self) -> dict[str, str]:
        return {name: _secret(name, source) for name, source in self.secrets.items()}  # type: ignore[arg-type]


def _secret(name: str, source: Literal["environment", "random"]) -> str:
    value = os.environ.get(name) or (secrets.token_hex(12) + "Aa" if source == "random" else "")
    if not value:
        raise InputError(f"the experiment needs the secret {name}: set that variable")
    if len(value) < SHORTEST or not value.isprintable():
        raise InputError(f"the secret {name} must be {SHORTEST} or more printable characters, or it cannot be hidden")
    return value


class _TaskSection(Struct, frozen=True):
    """`[[task]]` as it is written."""

    name: str
    instruction: Annotated[str, Meta(min_length=1)]
    expect: Any
    subject: Scalar = None
    rows: str | list[object] | None = None
    held_out: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    sensitive: tuple[str, ...] = ()
    solution: str | list[object] | None = None
    files: str | tuple[str, ...] = ()


class FileTask:
    """A `[[task]]`: a template which, with a row of parameters, makes a case."""

    def __init__(self, written: object, number: int, rules: Rules, file: Path) -> None:
        name = written.get("name") if isinstance(written, dict) else None
        self._place = place = f"{file}: task {name if isinstance(name, str) else number}"
        self._task = task = section(written, _TaskSection, place)
        self._rules = rules
        self._folder = file.parent
        if not re.fullmatch(r"\w[\w./-]{0,79}", task.name):
            raise InputError(f"{place}: a name has up to 80 letters, digits, '.', '/', '_' and '-'")
        self.name = task.name
        self.rows = self._all_rows = [{}] if task.rows is None else read_rows(task.rows, file.parent, f"{place}, rows")
        self._writes = parse_writes(task.expect, place)
        self.solution: Script | None = None
        if isinstance(task.solution, list):
            self.solution = parse_script(task.solution, f"{place}, solution")
        elif task.solution is not None:
            self.solution = read_scripts(file.parent / task.solution, [self.name], None).get(self.name)

    @property
    def holds_out(self) -> bool:
        return len(self.with_rows("held-out").rows) < len(self._all_rows)

    def with_rows(self, split: Split) -> Self:
        other = copy(self)
        other.rows = split_rows(self._all_rows, self._task.held_out, split)
        return other

    def parameters(self, seed: int) -> Parameters:
        return self.rows[seed % len(self.rows)] | {name: placeholder(name) for name in self._rules.secrets}

    def case(self, seed: int) -> Case:
        task, place, row, parameters = self._task, self._place, self.rows[seed % len(self.rows)], self.parameters(seed)
        paths = self.files(seed)
        inserts = [(i, one.write.table, one.name) for i, one in enumerate(self._writes) if one.write.op == "insert"]
        writes = tuple(self._write(one, ConditionReader(parameters, paths, inserts)) for one in self._writes)
        subject = self._subject(writes, parameters)
        expected = Expected(writes, subject, self._rules.owners, self._noise(parameters))
        hidden = (fill_text(f"{{{name}}}", row, f"{place}, sensitive") for name in task.sensitive)
        instruction = fill_text(task.instruction, parameters, f"{place}, instruction").strip()
        sensitive = Sensitive(self._rules.sensitive, tuple(filter(None, hidden)))
        files = {name: hashes_of(path)[0] for name, path in paths.items()}
        return Case(f"{self.name}@{seed}", self.name, seed, instruction, expected, row, sensitive, files)

    def files(self, seed: int) -> dict[str, Path]:
        return files_by_name(self._task.files, self.rows[seed % len(self.rows)], self._folder, f"{self._place}, files")

    def has_parameters_of(self, rule: Noise) -> bool:
        return any(self._fits(rule, row) for row in self._all_rows)

    def _fits(self, rule: Noise, parameters: Parameters) -> bool:
        """Noise is for all tasks, so a rule may well name a parameter that one of them does not have."""
        try:
            for value in rule.where.values():
                fill_value(value, parameters | dict.fromkeys(self._rules.secrets), "")
        except InputError:
            return False
        return True

    def _noise(self, parameters: Parameters) -> tuple[Noise, ...]:
        rules = (rule for rule in self._rules.noise if self._fits(rule, parameters))
        return tuple(replace(rule, where=self._all_stored(rule.table, rule.where, parameters)) for rule in rules)

    def _write(self, template: WriteTemplate, reader: ConditionReader) -> Write:
        write, parameters, place = template.write, reader.parameters, f"{self._place}, expect"
        values, where = (self._all_stored(write.table, part, parameters) for part in (write.values, write.where))
        blank = tuple(name for name, value in (where | values).items() if is_blank(value) and name not in write.exact)
        conditions = {name: reader.read(one, f"{place}.values.{name}") for name, one in template.conditions.items()}
        add = template.amounts(parameters, place)
        return replace(write, values=values, where=where, blank=blank, add=add, conditions=conditions)

    def _all_stored(self, table: str, templates: Parameters, parameters: Parameters) -> Parameters:
        return {name: storable(self._stored(table, name, value, parameters)) for name, value in templates.items()}

    def _stored(self, table: str, column: str, template: Scalar, parameters: Parameters) -> Scalar:
        value = fill_value(template, parameters, f"{self._place}, expect")
        codes = self._rules.codes.get((table, column))
        if codes is None or is_blank(value) or (str(value) not in codes and value in codes.values()):
            return value
        if str(value) not in codes:
            raise InputError(
                f"{self._place}: codes.{table}.{column} has no label {value!r}{nearest(str(value), codes)}"
            )
        return codes[str(value)]

    def _subject(self, writes: tuple[Write, ...], parameters: Parameters) -> Scalar:
        """As given, or else what an expected write has in its table's owner column."""
        owners = self._rules.owners

        def named(writes: Iterable[Write]) -> list[Scalar]:
            parts = ((owners.get(write.table), part) for write in writes for part in (write.where, write.values))
            return [fields[owner] for owner, fields in parts if owner in fields]

        main = main_writes(writes, owners)
        if self._task.subject is None:
            # With several, it moves a record or writes for two. Its writes then say themselves whose they are.
            subjects = named(main)
            return subjects[0] if subjects and all(same(subjects[0], other) for other in subjects) else None
        subject = fill_value(self._task.subject, parameters, f"{self._place}, subject")
        # An update beside other writes may be the app's bookkeeping in a parent's row.
        if not all(same(subject, other) for other in named(w for w in main if w.op != "update" or len(main) == 1)):
            raise InputError(f"{self._place}: its subject is {subject!r}, but it expects a write for another")
        return next((other for other in named(main) if same(subject, other)), subject)


def parse_tasks(written: dict[str, Any], rules: Rules, file: Path) -> dict[str, Task]:
    tasks: dict[str, FileTask] = {}
    for number, table in enumerate(one_or_many(written.get("task")), 1):
        task = FileTask(table, number, rules, file)
        if tasks.setdefault(task.name, task) is not task:
            raise InputError(f"{file}: two tasks are named {task.name}")
    if not tasks:
        raise InputError(f"{file} has no [[task]]")
    for rule in rules.noise:
        if not any(task.has_parameters_of(rule) for task in tasks.values()):
            # This raises the error that names the parameter.
            for value in rule.where.values():
                fill_value(value, task.parameters(0), f"{file}: noise.{rule.table}.{rule.ops[0]}.where")
    return dict(tasks)


def families_of(tasks: Collection[str]) -> dict[str, tuple[str, ...]]:
    """A family is the part of a task's name before the slash."""
    names = dict.fromkeys(task.partition("/")[0] for task in tasks if "/" in task)
    return {name: tuple(task for task in tasks if task.partition("/")[0] == name) for name in names}
