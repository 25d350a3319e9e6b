"""How an experiment file writes changes to the store: those that a task expects, and those that are noise."""

import math
from collections.abc import Iterator
from typing import NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.templates import fill_value
from readproof.journal.case import Noise, Operation, Scalar, Write
from readproof.orchestrator.config.rows import Parameters, scalars
from readproof.orchestrator.config.toml import one_or_many, section, the_one_of
from readproof.scorer.judging.values.spellings import number

_OPERATIONS: tuple[Operation, ...] = get_args(Operation)


class _NoiseSection(Struct, frozen=True):
    """One table's entry in `[noise]`. Its `where` narrows all of its rules."""

    insert: object = False
    update: object = False
    delete: object = False
    where: dict[str, object] = {}


class _RuleSection(Struct, frozen=True):
    """One rule of noise that is written as a table."""

    columns: tuple[str, ...] | None = None
    where: dict[str, object] = {}


def parse_noise(table: str, written: object, place: str) -> list[Noise]:
    """The rules of one table, with `where` as it is written."""
    entry = section(written, _NoiseSection, place)
    rules, where = list(_rules(table, entry, place)), scalars(entry.where, f"{place}.where")
    if where and not rules:
        raise InputError(f"{place}: say what the app does to the rows that `where` picks, as in insert = true")
    return [replace(rule, where=where | rule.where) for rule in rules]


def _rules(table: str, entry: _NoiseSection, place: str) -> Iterator[Noise]:
    for op in _OPERATIONS:
        here, given = f"{place}.{op}", getattr(entry, op)
        if isinstance(given, bool):
            yield from [Noise(table, (op,))] if given else []
        elif isinstance(given, list) and all(isinstance(item, str) for item in given):
            yield from [_rule(table, op, {"columns": given}, here)] if given else []
        elif all(isinstance(item, dict) for item in one_or_many(given)):
            yield from (_rule(table, op, item, here) for item in one_or_many(given))
        else:
            raise InputError(f"{here}: give true or false, a list of columns, or one or more tables with `where`")


def _rule(table: str, op: Operation, written: object, place: str) -> Noise:
    rule = section(written, _RuleSection, place)
    if rule.columns == () or not (rule.columns or rule.where):
        raise InputError(f"{place}: a rule needs columns in `columns` or values in `where`; for every row, write true")
    if op == "delete" and rule.columns:
        raise InputError(f"{place}: a delete removes a whole row, so give true or a table with only `where`")
    return Noise(table, (op,), tuple(sorted(rule.columns or ())), scalars(rule.where, f"{place}.where"))


class _WriteSection(Struct, frozen=True):
    """One entry of a task's `expect`, as it is written."""

    insert: str | None = None
    update: str | None = None
    delete: str | None = None
    values: dict[str, object] = {}
    where: dict[str, object] = {}
    exact: tuple[str, ...] = ()
    optional: bool = False
    name: str | None = None


class WriteTemplate(NamedTuple):
    """An expected write whose values and amounts may still name parameters. Its conditions are unread."""

    write: Write
    add: dict[str, Scalar]
    conditions: dict[str, object]
    name: str | None

    def amounts(self, parameters: Parameters, place: str) -> dict[str, int | float]:
        amounts: dict[str, int | float] = {}
        for name, template in self.add.items():
            given = fill_value(template, parameters, place)
            if isinstance(given, bool) or (amount := number(given)) is None or not math.isfinite(amount):
                raise InputError(f"{place}.values.{name}: `add` needs a number, not {given!r}")
            amounts[name] = int(amount) if amount == int(amount) else float(amount)
        return amounts


def parse_writes(written: object, place: str) -> list[WriteTemplate]:
    if written == "stop":
        return []
    if isinstance(written, str) or not written:
        raise InputError(f'{place}: expect is "stop", or tables with an insert, update or delete')
    templates = [_write(entry, f"{place}, expect") for entry in one_or_many(written)]
    if all(template.write.optional for template in templates):
        raise InputError(f"{place}: every expected write is optional, so nothing would show that the task was done")
    return templates


def _write(written: object, place: str) -> WriteTemplate:
    write = section(written, _WriteSection, place)
    op: Operation = the_one_of(write, _OPERATIONS, place)  # type: ignore[assignment]
    if (op == "insert") == bool(write.where):
        raise InputError(f"{place}: an update or a delete needs `where` to pick its row, and an insert has none")
    if (op == "delete") == bool(write.values):
        raise InputError(
            f"{place}: an insert or an update needs `values`, and a delete has none. "
            "If the app only marks the row, expect an update with values such as { deleted_at = { filled = true } }"
        )
    plain: dict[str, object] = {}
    add: dict[str, Scalar] = {}
    filled = []
    conditions: dict[str, object] = {}
    for name, value in write.values.items():
        here = f"{place}.values.{name}"
        if not isinstance(value, dict | list):
            plain[name] = value
        elif isinstance(value, dict) and value.keys() == {"add"}:
            if op == "insert":
                raise InputError(f"{here}: `add` is for an update; a new row has no earlier value to add to")
            add[name] = section(value["add"], int | float | str, f"{here}.add")  # type: ignore[arg-type]
        elif isinstance(value, dict) and value.keys() == {"filled"} and value["filled"] is True:
            filled.append(name)
        elif name in write.exact:
            raise InputError(f"{here}: `exact` is for plain values; a `pattern` can pin every character")
        else:
            conditions[name] = value
    if picking := [name for name, value in write.where.items() if isinstance(value, dict)]:
        raise InputError(f"{place}.where.{picking[0]}: `where` takes plain values; conditions go in `values`")
    values, where = scalars(plain, f"{place}.values"), scalars(write.where, f"{place}.where")
    template = Write(op, getattr(write, op), values, where, write.exact, filled=tuple(filled), optional=write.optional)
    return WriteTemplate(template, add, conditions, write.name)
