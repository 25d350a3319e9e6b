"""The conditions that guards are made of, and whether one holds for an action on a screen."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from msgspec import Struct, field

from readproof.common.templates import fill_pattern, fill_text
from readproof.journal import steps
from readproof.journal.screen import Control, Screen
from readproof.scorer.judging.values.conditions import compiled
from readproof.workers.agents.replay import has_words

# The actions that have a `value`, each with the field that holds it.
VALUE_FIELDS: dict[type, str] = {
    steps.Type: "text",
    steps.Point: "text",
    steps.Select: "option",
    steps.Upload: "file",
    steps.Press: "key",
    steps.Call: "procedure",
    steps.Done: "report",
}


class Comparison(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A test of a text other than that it contains some words."""

    equals: str | None = None
    pattern: str | None = None


# Words that a text contains, several such, or another test of it.
Text = str | tuple[str, ...] | Comparison


class Shown(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A control that is on the screen, whether or not the action is on it."""

    control: Text | None = None
    role: Text | None = None
    row: Text | None = None
    value: Text | None = None
    state: Text | None = None


class Condition(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A statement about an action, its screen, the instruction and earlier steps. Each key that is set must hold."""

    do: str | tuple[str, ...] | None = None
    control: Text | None = None
    role: Text | None = None
    row: Text | None = None
    value: Text | None = None
    arguments: dict[str, Text] = {}

    screen: Text | None = None
    title: Text | None = None
    url: Text | None = None
    shows: Shown | None = None
    instruction: Text | None = None

    earlier: "Condition | None" = None
    since: "Condition | None" = None

    negated: "Condition | None" = field(default=None, name="not")
    any_of: "tuple[Condition, ...]" = field(default=(), name="any")
    all_of: "tuple[Condition, ...]" = field(default=(), name="all")

    def walk(self) -> Iterator["Condition"]:
        """Itself and every condition inside it."""
        yield self
        for inner in filter(None, (self.earlier, self.since, self.negated, *self.any_of, *self.all_of)):
            yield from inner.walk()


@dataclass(frozen=True)
class Moment:
    """A screen, with the action that is taken on it if there is one."""

    screen: Screen
    action: steps.Action | None = None


@dataclass(frozen=True)
class Facts:
    """What conditions are judged by, besides the moment. `values` are those that were read from the instruction."""

    instruction: str
    values: Mapping[str, str]
    # Whether the `earlier` of this condition has held. None if only a step that may have been taken says so.
    has_held: Callable[[Condition], bool | None] = lambda condition: False

    def holds(self, condition: Condition, moment: Moment, *, if_unsure: bool = False) -> bool:
        """`if_unsure` is the answer wherever that depends on what a key or a point really did."""
        screen, shown = moment.screen, condition.shows
        holds = partial(self.holds, moment=moment, if_unsure=if_unsure)
        has_held = condition.earlier is None or self.has_held(condition)
        return (
            self._is_about(condition, moment)
            and self._matches(condition.screen, screen.text)
            and self._matches(condition.title, screen.title)
            and self._is_at(condition.url, screen.url)
            and self._matches(condition.instruction, self.instruction)
            and (shown is None or any(self._is_shown(shown, control) for control in screen.controls))
            and (if_unsure if has_held is None else has_held)
            and (condition.negated is None or not holds(condition.negated, if_unsure=not if_unsure))
            and (not condition.any_of or any(map(holds, condition.any_of)))
            and all(map(holds, condition.all_of))
        )

    def _is_at(self, wanted: Text | None, url: str) -> bool:
        """In an address, a mark such as the slash of `/add/` is itself the edge of a word."""
        if wanted is None or isinstance(wanted, Comparison):
            return self._matches(wanted, url)
        parts = (fill_text(part, self.values, "a guard") for part in ((wanted,) if isinstance(wanted, str) else wanted))
        return all(has_words(_spaced(url), _spaced(part)) for part in parts)

    def _is_about(self, condition: Condition, moment: Moment) -> bool:
        action = moment.action
        wanted = (condition.do,) if isinstance(condition.do, str) else condition.do
        given = action.arguments if isinstance(action, steps.Call) else {}
        return (
            (wanted is None or not _names_of(action).isdisjoint(wanted))
            and self._is_control(condition, moment.screen.control(getattr(action, "control", 0)))
            and self._matches(condition.value, _value_of(action))
            and all(self._matches(text, given.get(name)) for name, text in condition.arguments.items())
        )

    def _is_control(self, wanted: Condition | Shown, control: Control | None) -> bool:
        if control is None:
            return wanted.control is None and wanted.role is None and wanted.row is None
        return (
            any(self._matches(wanted.control, label) for label in (control.name, control.alias or None))
            and self._matches(wanted.role, control.role)
            and self._matches(wanted.row, control.context)
        )

    def _is_shown(self, shown: Shown, control: Control) -> bool:
        return (
            self._is_control(shown, control)
            and self._matches(shown.value, control.value)
            and self._matches(shown.state, ", ".join(control.state))
        )

    def _matches(self, wanted: Text | None, text: str | None) -> bool:
        """`text` is None where there is no such thing, as a click has no value."""
        if wanted is None or text is None:
            return wanted is None
        match wanted:
            case Comparison(equals=str(whole)):
                return fill_text(whole, self.values, "a guard").split() == text.split()
            case Comparison(pattern=pattern):
                return bool(compiled(fill_pattern(pattern or "", self.values, "a guard")).search(text.encode()))
        parts = (wanted,) if isinstance(wanted, str) else wanted
        return all(has_words(text, fill_text(words, self.values, "a guard")) for words in parts)


def _spaced(url: str) -> str:
    return re.sub(r"\W", r" \g<0> ", unquote(url))


def _names_of(action: steps.Action | None) -> set[str]:
    if action is None:
        return set()
    # A guard on clicks would otherwise let these click the same control.
    also = {"click"} if isinstance(action, steps.DoubleClick | steps.Download) else set()
    return {steps.name_of(type(action)), *also}


def _value_of(action: steps.Action | None) -> str | None:
    return getattr(action, name) if (name := VALUE_FIELDS.get(type(action))) else None
