"""Reading a harness's `guards.toml`."""

import re
from collections.abc import Iterator
from typing import Any, get_args

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError, nearest
from readproof.common.templates import fill_pattern, fill_text, names_in, resolve
from readproof.journal.steps import Action, Done, name_of
from readproof.orchestrator.config.toml import one_or_many, section, the_one_of
from readproof.scorer.judging.values.conditions import compiled
from readproof.workers.harness.conditions import Comparison, Condition, Shown, Text
from readproof.workers.harness.guards import Guard, Guards

MAX_GUARDS = 200
MAX_DEPTH = 8
MAX_PATTERN = 2_000

_ACTIONS = tuple(map(name_of, get_args(Action)))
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


def parse_guards(document: dict[str, Any], place: str) -> Guards:
    file = section(document, _File, place)
    patterns = (file.instruction,) if isinstance(file.instruction, str) else file.instruction
    names = [name.decode() for one in patterns for name in _pattern(one, f"{place}: instruction").groupindex]
    if len(written := one_or_many(file.guard)) > MAX_GUARDS:
        raise InputError(f"{place} has {len(written)} guards; the limit is {MAX_GUARDS}")
    guards = (_guard(one, names, f"{place}: guard {number}") for number, one in enumerate(written, 1))
    _check_actions(file.actions or (), f"{place}: actions")
    # An agent that could not report could only fail.
    actions = None if file.actions is None else tuple(dict.fromkeys([*file.actions, name_of(Done)]))
    return Guards(patterns, tuple(guards), actions)


def _check_actions(names: tuple[str, ...], place: str) -> None:
    for name in names:
        if name not in _ACTIONS:
            hint = nearest(name, _ACTIONS) or f"; the actions are {', '.join(_ACTIONS)}"
            raise InputError(f"{place}: there is no action {name!r}{hint}")


def _guard(table: object, names: list[str], place: str) -> Guard:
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
