"""The agent that follows a script of steps, finding each control by its label."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict, replace

from readproof.common.templates import fill_text
from readproof.journal import steps
from readproof.journal.outcomes import AgentReport
from readproof.journal.screen import MORE_BELOW, STILL_LOADING, TEXT, Control, Screen, clip
from readproof.journal.steps import Action, Back, Click, Done, Press, Reload, Scroll, Select, Type, Wait
from readproof.workers.agents.base import Briefing, Decision, Halt

# The verbs that take only a control's label.
_POINTING: dict[str, Callable[[int], Action]] = {
    "click": Click,
    "double_click": steps.DoubleClick,
    "right_click": steps.RightClick,
    "hover": steps.Hover,
    "download": steps.Download,
}
VERBS = (*_POINTING, "type", "select", "upload", "drag", "press", "back", "reload", "wait", "see", "done")

MOST_WAITS = 5
_MOST_LISTED = 12
_TYPEWRITER = str.maketrans("\u2018\u2019\u201c\u201d\u2013", "''\"\"-")
TAKE_TEXT = ("textbox", "password", "searchbox", "spinbutton", "combobox", "date", "time", "datetime", "month", "week")
_TAKE_FILE = ("file", "button", "link", "clickable", "dropzone")
TAKE_CHOICE = ("combobox", "listbox")


class ScriptStep(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One step of a script, with one of `VERBS`. `within`, `role` and `nth` tell apart controls of one label."""

    click: str | None = None
    type: str | None = None
    into: str | None = None
    select: str | None = None
    among: str | None = field(default=None, name="from")
    press: str | None = None
    back: Literal[True] | None = None
    reload: Literal[True] | None = None
    wait: Literal[True] | None = None
    see: str | None = None
    done: AgentReport | None = None
    within: str | tuple[str, ...] = field(default=(), name="in")
    role: str | None = None
    double_click: str | None = None
    right_click: str | None = None
    hover: str | None = None
    download: str | None = None
    upload: str | None = None
    drag: str | None = None
    to: str | None = None
    nth: Annotated[int, Meta(ge=1)] | None = None


Script = tuple[ScriptStep, ...]


class _NotThere(Exception):
    """The error for a control or text that is missing, but may be further down or still on its way."""


class ScriptHalt(Halt):
    """The error for a script that cannot go on. Its steps are numbered from 1."""

    def __init__(self, step_number: int, why: str) -> None:
        super().__init__(f"the script halted at step {step_number}: {why}")
        self.step_number = step_number
        self.why = why


class ScriptCursor:
    """A position in a script, which moves on with each screen that it is shown.

    It depends on nothing but those screens, so showing it a rollout's recorded screens retraces that rollout.
    """

    def __init__(self, script: Sequence[ScriptStep]) -> None:
        self.steps_done = 0
        # Whether the last action only scrolled or waited, to find what the next step needs.
        self.searching = False
        self._waits = 0
        self._script = script

    def advance(self, screen: Screen) -> Decision | None:
        """The next action, or None at the end of the script. Raises `ScriptHalt`."""
        if screen.error and not self.searching:
            raise ScriptHalt(self.steps_done, screen.error)
        while self.steps_done < len(self._script):
            try:
                action = _action(self._script[self.steps_done], screen)
            except _NotThere as missing:
                return self._search(screen, str(missing))
            except ValueError as error:
                raise ScriptHalt(self.steps_done + 1, str(error)) from None
            self.steps_done += 1
            self.searching, self._waits = False, 0
            if action is not None:
                return Decision(action, f"Step {self.steps_done} of the script.")
        return None

    def _search(self, screen: Screen, missing: str) -> Decision:
        self.searching = True
        if MORE_BELOW in screen.note and not screen.error:
            return Decision(Scroll("down"), f"So far, {missing}.")
        if STILL_LOADING not in screen.note:
            raise ScriptHalt(self.steps_done + 1, missing)
        if self._waits == MOST_WAITS:
            raise ScriptHalt(self.steps_done + 1, f"{missing}; the page was still loading")
        self._waits += 1
        return Decision(Wait(), f"So far, {missing}.")


class ReplayAgent:
    """An agent that follows the script in its briefing, and halts where the screen does not fit it."""

    def __init__(self, briefing: Briefing) -> None:
        self._cursor = ScriptCursor(msgspec.convert(briefing.options["script"], list[ScriptStep]))

    async def decide(self, screen: Screen) -> Decision | None:
        return self._cursor.advance(screen)


def filled(script: Script, parameters: Mapping[str, object], place: str) -> Script:
    def fill(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(fill, value))
        return fill_text(value, parameters, place) if isinstance(value, str) else value

    return tuple(replace(step, **{key: fill(value) for key, value in asdict(step).items()}) for step in script)


def can_do(step: ScriptStep, screen: Screen) -> bool:
    try:
        _action(step, screen)
    except (_NotThere, ValueError):
        return False
    return True


def target_of(step: ScriptStep, screen: Screen) -> Control | None:
    """The one control that the step would act on, if there is just one."""
    return screen.control(getattr(_action(step, screen), "control", 0)) if can_do(step, screen) else None


def _action(step: ScriptStep, screen: Screen) -> Action | None:
    for verb, action in _POINTING.items():
        if (label := getattr(step, verb)) is not None:
            return action(_find(label, step, screen).index)
    if step.type is not None:
        return Type(_find(step.into or "", step, screen, TAKE_TEXT, "take text").index, step.type)
    if step.select is not None:
        return Select(_find(step.among or "", step, screen, TAKE_CHOICE, "offer options").index, step.select)
    if step.upload is not None:
        field = _find(step.into or "", step, screen, _TAKE_FILE, "take a file")
        return steps.Upload(field.index, PurePath(step.upload).name)
    if step.drag is not None:
        return steps.Drag(_find(step.drag, step, screen).index, _find(step.to or "", ScriptStep(), screen).index)
    if step.see is not None:
        if _plain(step.see) not in _plain(screen.text):
            raise _NotThere(f"the screen does not show {step.see!r}")
        return None
    if step.press is not None:
        return Press(step.press)
    if step.reload:
        return Reload()
    return Done(step.done) if step.done else Back() if step.back else Wait()


def _find(label: str, step: ScriptStep, screen: Screen, roles: tuple[str, ...] = (), need: str = "") -> Control:
    """`roles` are the kinds of control that can do what the step will `need`."""
    words = (step.within,) if isinstance(step.within, str) else step.within
    if step.role:
        roles, need = (step.role,), f"have the role {step.role}"
    placed = [control for control in screen.controls if all(has_words(control.context, word) for word in words)]
    fit = [control for control in placed if control.role == TEXT or not roles or control.role in roles]
    found = _called(label, fit)
    if not found and (others := _called(label, placed)):
        raise _NotThere(f"{others[0].description} does not {need}, and no other control is called {label!r}")
    # A label may be given by some of its words, where no control has just those.
    found = found or [c for c in fit if has_words(c.name, label)] or [c for c in fit if has_words(c.alias, label)]
    if roles == _TAKE_FILE:
        found = [c for c in found if c.role == "file"] or found
    if not roles and any(c.role == "button" for c in found):
        # A login form has both a field and a button called "Login", and a click is meant for the button.
        found = [c for c in found if c.role not in ("textbox", "password", "searchbox")]
    if roles == TAKE_TEXT:
        # A dropdown and the field that searches it have one name.
        found = [c for c in found if c.role not in ("combobox", TEXT)] or found
    # On pixels, words that were read as a field are more surely one than words alone.
    found = [c for c in found if c.role != TEXT and roles] or found
    wanted = repr(label) + (f" in {' and '.join(map(repr, words))}" if words else "")
    if not found:
        page, labels = screen.title or screen.url, _similar_labels(label, screen)
        raise _NotThere(f"there is no control {wanted} on {page!r}, which has {labels}{_brace_hint(labels)}")
    if step.nth:
        if step.nth > len(found):
            raise _NotThere(f"only {len(found)} controls are {wanted}, and `nth` is {step.nth}")
        return found[step.nth - 1]
    if len(found) > 1:
        choices = "; ".join(f"{c.role} {c.name!r}{f' in {c.context!r}' if c.context else ''}" for c in found[:3])
        needs = "the whole label" if len({_plain(c.name) for c in found}) == len(found) else "`in`, `role` or `nth`"
        raise ValueError(f"{len(found)} controls are {wanted}, so it needs {needs}: {choices}{_brace_hint(choices)}")
    return found[0]


def _called(label: str, controls: Sequence[Control]) -> list[Control]:
    wanted = _plain(label)
    named = [control for control in controls if _plain(control.name) == wanted]
    return named or [control for control in controls if control.alias and _plain(control.alias) == wanted]


def _brace_hint(labels: str) -> str:
    return "; in a script, double each brace of a label, as {{ and }}" if re.search("[{}]", labels) else ""


def _similar_labels(label: str, screen: Screen) -> str:
    names = list(dict.fromkeys(control.name for control in screen.controls if control.name))
    names.sort(key=lambda name: -SequenceMatcher(None, _plain(name), _plain(label)).ratio())
    listed = ", ".join(repr(clip(name, 40)) for name in names[:_MOST_LISTED]) or "none"
    return f"{listed}, ..." if len(names) > _MOST_LISTED else listed


def has_words(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(_plain(words))}(?!\w)", _plain(text)))


def _plain(text: str) -> str:
    """Forms add colons and stars to labels, style sheets change their case, and editors their accents and quotes."""
    text = unicodedata.normalize("NFC", text.casefold()).translate(_TYPEWRITER)
    return " ".join(text.split()).rstrip(":* ")
