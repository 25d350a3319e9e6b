"""The agent that follows a script of steps, finding each control by its label."""

import re
from difflib import SequenceMatcher
from typing import Literal

import msgspec
from msgspec import Struct, field

from readproof.journal.outcomes import AgentReport
from readproof.journal.screen import TEXT, Control, Screen, clip
from readproof.journal.steps import Action, Back, Click, Done, Press, Scroll, Select, Type, Wait
from readproof.workers.agents.base import Briefing, Decision, Halt

VERBS = ("click", "type", "select", "press", "back", "wait", "see", "done")

_LISTED = 12
TAKE_TEXT = ("textbox", "password", "searchbox", "spinbutton", "combobox", "date", "time", "datetime", "month", "week")
TAKE_CHOICE = ("combobox", "listbox")


class ScriptStep(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """It has one of `VERBS`. `within` and `role` tell apart controls that have the same label."""

    click: str | None = None
    type: str | None = None
    into: str | None = None
    select: str | None = None
    among: str | None = field(default=None, name="from")
    press: str | None = None
    back: Literal[True] | None = None
    wait: Literal[True] | None = None
    see: str | None = None
    done: AgentReport | None = None
    within: str | tuple[str, ...] = field(default=(), name="in")
    role: str | None = None


Script = tuple[ScriptStep, ...]


class _NotThere(Exception):
    """It may be further down, or still on its way."""


class ReplayAgent:
    def __init__(self, briefing: Briefing) -> None:
        self._steps = msgspec.convert(briefing.options["script"], list[ScriptStep])
        self._number = 0
        self._searching = False
        self._waited = False

    async def decide(self, screen: Screen) -> Decision | None:
        if screen.error and not self._searching:
            raise _halt(self._number, screen.error)
        while self._number < len(self._steps):
            try:
                action = _action(self._steps[self._number], screen)
            except _NotThere as missing:
                return self._search(screen, str(missing))
            except ValueError as error:
                raise _halt(self._number + 1, str(error)) from None
            self._number += 1
            self._searching = self._waited = False
            if action is not None:
                return Decision(action, f"Step {self._number} of the script.")
        return None

    def _search(self, screen: Screen, missing: str) -> Decision:
        self._searching = True
        if "more below" in screen.note and not screen.error:
            return Decision(Scroll("down"), f"So far, {missing}.")
        if "still loading" in screen.note and not self._waited:
            self._waited = True
            return Decision(Wait(), f"So far, {missing}.")
        raise _halt(self._number + 1, missing)


def _halt(number: int, why: str) -> Halt:
    return Halt(f"the script halted at step {number}: {why}")


def halted_at(detail: str) -> int | None:
    """The step's number, from the detail of a verdict."""
    return int(found[1]) if (found := re.match(r"the script halted at step (\d+):", detail)) else None


def step_number(reason: str) -> int | None:
    """Which step of the script a recorded step carried out."""
    return int(found[1]) if (found := re.fullmatch(r"Step (\d+) of the script\.", reason)) else None


def can_do(step: ScriptStep, screen: Screen) -> bool:
    try:
        _action(step, screen)
    except (_NotThere, ValueError):
        return False
    return True


def target_of(step: ScriptStep, screen: Screen) -> Control | None:
    """The one control that the step would act on, if there is just one."""
    try:
        action = _action(step, screen)
    except (_NotThere, ValueError):
        return None
    return screen.control(getattr(action, "control", 0))


def _action(step: ScriptStep, screen: Screen) -> Action | None:
    if step.click is not None:
        return Click(_find(step.click, step, screen).index)
    if step.type is not None:
        return Type(_find(step.into or "", step, screen, TAKE_TEXT).index, step.type)
    if step.select is not None:
        return Select(_find(step.among or "", step, screen, TAKE_CHOICE).index, step.select)
    if step.see is not None:
        if _plain(step.see) not in _plain(screen.text):
            raise _NotThere(f"the screen does not show {step.see!r}")
        return None
    if step.press is not None:
        return Press(step.press)
    return Done(step.done) if step.done else Back() if step.back else Wait()


def _find(label: str, step: ScriptStep, screen: Screen, roles: tuple[str, ...] = ()) -> Control:
    words = (step.within,) if isinstance(step.within, str) else step.within
    roles = (step.role,) if step.role else roles
    fit = [
        control
        for control in screen.controls
        if (control.role == TEXT or not roles or control.role in roles)
        and all(_holds(control.context, word) for word in words)
    ]
    # A label may be given by some of its words, where no control has just those.
    found = [c for c in fit if _plain(c.name) == _plain(label)] or [c for c in fit if _holds(c.name, label)]
    # On pixels, words that were read as a field are more surely one than words alone.
    found = [c for c in found if c.role != TEXT and roles] or found
    wanted = repr(label) + (f" in {' and '.join(map(repr, words))}" if words else "")
    if not found:
        raise _NotThere(
            f"there is no control {wanted} on {screen.title or screen.url!r}, which has {_like(label, screen)}"
        )
    if len(found) > 1:
        choices = "; ".join(f"{c.role} {c.name!r}{f' in {c.context!r}' if c.context else ''}" for c in found[:3])
        raise ValueError(f"{len(found)} controls are {wanted}, so it needs `in` or `role`: {choices}")
    return found[0]


def _like(label: str, screen: Screen) -> str:
    names = list(dict.fromkeys(control.name for control in screen.controls if control.name))
    names.sort(key=lambda name: -SequenceMatcher(None, _plain(name), _plain(label)).ratio())
    return ", ".join(repr(clip(name, 40)) for name in names[:_LISTED]) + ", ..." * (len(names) > _LISTED) or "none"


def _holds(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(_plain(words))}(?!\w)", _plain(text)))


def _plain(text: str) -> str:
    """Forms add colons and stars to labels, and style sheets change their case."""
    return " ".join(text.casefold().split()).rstrip(":* ")
