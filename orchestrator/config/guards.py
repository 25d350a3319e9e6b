"""Reading a harness's `guards.toml`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError, nearest
from readproof.common.templates import fill_pattern, fill_text, names_in, resolve
from readproof.journal.outcomes import AgentReport
from readproof.journal.screen import Screen
from readproof.journal.steps import Action, Call, Done, name_of
from readproof.orchestrator.config.toml import one_or_many, section, the_one_of
from readproof.scorer.judging.values.conditions import compiled
from readproof.workers.agents.base import Procedure
from readproof.workers.harness.conditions import VALUE_FIELDS, Comparison, Condition, Facts, Moment, Shown, Text
from readproof.workers.harness.guards import Guard, Guards

MAX_GUARDS = 200
MAX_DEPTH = 8
MAX_PATTERN = 2_000

_ACTIONS = {name_of(kind): kind for kind in get_args(Action)}
_TEXT_KEYS = ("control", "role", "row", "value", "screen", "title", "url", "instruction")


class _File(Struct, frozen=True):
    """The keys of the file."""

    instruction: str | tuple[str, ...] = ()
    actions: tuple[str, ...] | None = None
    guard: object = None


class _Written(Struct, frozen=True):
    """The keys of a `[[guard]]`."""

    message: str
    when: dict[str, Any]
    require: dict[str, Any] | None = None


def parse_guards(document: dict[str, Any], procedures: Sequence[Procedure], place: str) -> Guards:
    file = section(document, _File, place)
    patterns = (file.instruction,) if isinstance(file.instruction, str) else file.instruction
    names = [name.decode() for one in patterns for name in _pattern(one, f"{place}: instruction").groupindex]
    if len(written := one_or_many(file.guard)) > MAX_GUARDS:
        raise InputError(f"{place} has {len(written)} guards; the limit is {MAX_GUARDS}")
    guards = (_guard(one, names, procedures, f"{place}: guard {number}") for number, one in enumerate(written, 1))
    _check_actions(file.actions or (), f"{place}: actions")
    # An agent that could not report could only fail.
    actions = None if file.actions is None else tuple(dict.fromkeys([*file.actions, name_of(Done)]))
    return Guards(patterns, tuple(guards), actions)


def _check_actions(names: tuple[str, ...], place: str) -> None:
    for name in names:
        if name not in _ACTIONS:
            hint = nearest(name, _ACTIONS) or f"; the actions are {', '.join(_ACTIONS)}"
            raise InputError(f"{place}: there is no action {name!r}{hint}")


def _guard(table: object, names: list[str], procedures: Sequence[Procedure], place: str) -> Guard:
    if isinstance(table, dict) and (misplaced := table.keys() & {"instruction", "actions"}):
        raise InputError(f"{place}: `{min(misplaced)}` is for the whole file, so move it above the first [[guard]]")
    written = section(table, _Written, place)
    if not written.message.strip():
        raise InputError(f"{place}: its message is empty, so the agent would not know why it was refused")
    when = _condition(written.when, f"{place}, when")
    require = None if written.require is None else _condition(written.require, f"{place}, require")
    needs = []
    for name in names_in(table):
        if (found := resolve(name, names)) is None:
            hint = nearest(name, names) or f". Add a group (?P<{name}>...) there, or double the braces if they are text"
            raise InputError(f"{place}: no pattern under `instruction` gives a value for {{{name}}}{hint}")
        needs.append(found)
    values = dict.fromkeys(names, "x")
    fill_text(written.message, values, place)
    for condition in (*when.walk(), *(require.walk() if require else ())):
        for key, text in _texts(condition):
            _check_text(text, values, f"{place}, {key}")
        if cause := _why_never(condition, procedures):
            raise InputError(f"{place}: one of its conditions can never hold, since {cause}")
    return Guard(" ".join(written.message.split()), when, require, tuple(dict.fromkeys(needs)))


def _condition(written: object, place: str, depth: int = 1) -> Condition:
    if depth > MAX_DEPTH:
        raise InputError(f"{place}: conditions can be nested {MAX_DEPTH} deep")
    # The inner ones are read first, since that names the place of a mistake and the key that was meant.
    for key, inner in section(written, dict[str, Any], place).items():
        if key in ("earlier", "since", "not", "any", "all"):
            for one in one_or_many(inner):
                _condition(one, f"{place}.{key}", depth + 1)
        elif key == "shows":
            section(inner, Shown, f"{place}.shows")
        if inner in ([], {}):
            raise InputError(f"{place}.{key} is empty")
    condition = section(written, Condition, place)
    if condition == Condition():
        raise InputError(f"{place} is empty; give a key such as do, control or screen")
    _check_actions((condition.do,) if isinstance(condition.do, str) else condition.do or (), f"{place}.do")
    if condition.since and not condition.earlier:
        raise InputError(f"{place}: `since` limits `earlier`, so it needs that key beside it")
    if any(inner.earlier for past in (condition.earlier, condition.since) if past for inner in past.walk()):
        raise InputError(f"{place}: `earlier` cannot stand inside `earlier` or `since`")
    return condition


def _why_never(condition: Condition, procedures: Sequence[Procedure]) -> str | None:
    """A guard with such a mistake would silently refuse nothing, or everything."""
    names = (condition.do,) if isinstance(condition.do, str) else condition.do or tuple(_ACTIONS)
    kinds, named = {_ACTIONS[name] for name in names}, " or ".join(names)
    if (condition.control or condition.role or condition.row) and all(
        "control" not in kind.__struct_fields__ for kind in kinds
    ):
        return f"{named} acts on no control; for a control that is on the screen, use `shows`"
    if condition.value and kinds.isdisjoint(VALUE_FIELDS):
        return f"{named} has no value; for the label of its control, use `control`"
    if condition.arguments and Call not in kinds:
        return "only a call has arguments"
    if kinds == {Done} and not any(_may_match(condition.value, Done(report)) for report in get_args(AgentReport)):
        return f"the value of done is {' or '.join(get_args(AgentReport))}"
    if condition.arguments or (kinds == {Call} and condition.value):
        meant = [one for one in procedures if _may_match(condition.value, Call(one.name))]
        if not meant:
            return f"it names no procedure; the harness has {', '.join(one.name for one in procedures) or 'none'}"
        taken = [{parameter.name for parameter in one.parameters} for one in meant]
        if not any(parameters >= condition.arguments.keys() for parameters in taken):
            return f"no call of {' or '.join(one.name for one in meant)} has {', '.join(condition.arguments)}"
    return None


def _may_match(value: Text | None, action: Action) -> bool:
    # The error is for a value that comes from the instruction, which could be anything.
    with suppress(InputError):
        return Facts("", {}).holds(Condition(value=value), Moment(Screen("", "", ""), action))
    return True


def _texts(condition: Condition) -> Iterator[tuple[str, Text | None]]:
    yield from ((key, getattr(condition, key)) for key in _TEXT_KEYS)
    yield from condition.arguments.items()
    yield from msgspec.structs.asdict(condition.shows or Shown()).items()


def _check_text(text: Text | None, values: dict[str, str], place: str) -> None:
    if isinstance(text, Comparison):
        if the_one_of(text, ("equals", "pattern"), place) == "pattern":
            _pattern(fill_pattern(text.pattern or "", values, place), place)
        fill_text(text.equals or "", values, place)
    elif text is not None:
        for words in (text,) if isinstance(text, str) else text:
            if not re.search(r"[^\s:*]", fill_text(words, values, place)):
                raise InputError(f'{place}: every text contains that; for an empty text, write {{ equals = "" }}')


def _pattern(pattern: str, place: str) -> Any:
    if len(pattern) > MAX_PATTERN:
        raise InputError(f"{place}: a pattern can have {MAX_PATTERN:,} characters")
    try:
        return compiled(pattern)
    except ValueError as error:
        raise InputError(f"{place}: not a pattern in RE2's syntax, which has no look-around: {error}") from None
