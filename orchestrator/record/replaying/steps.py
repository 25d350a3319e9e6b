"""From what a person did to steps that find each control by its label."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from itertools import count, takewhile

from msgspec.structs import asdict, replace

from readproof.common.secrets import SHORTEST, Secrets, placeholder
from readproof.journal import steps as actions
from readproof.journal.screen import Control, Screen
from readproof.orchestrator.record.replaying.rollouts import MOST_STEPS, NothingToRecord
from readproof.scorer.judging.values.secrecy import is_credential
from readproof.workers.agents.replay import TAKE_TEXT, ScriptStep, target_of
from readproof.workers.drivers.browser.gestures import Gesture
from readproof.workers.masking import Masker

TICKED = ("checkbox", "switch", "menuitemcheckbox")
# Longer words around a control are a whole region of the page, which is likely to differ the next time.
_LONGEST_CONTEXT = 60
_MOST_LOGIN_FIELDS = 3


@dataclass(frozen=True)
class RecordedStep:
    """A step with the very words that were on the screen, and that screen and its control."""

    step: ScriptStep
    screen: Screen
    control: Control | None = None

    @property
    def entered(self) -> str | None:
        """What was typed or chosen, if anything was."""
        if self.step.click is not None and self.role in ("radio", "option", "menuitemradio"):
            return self.step.click
        return self.step.select if self.step.type is None else self.step.type

    @property
    def role(self) -> str:
        return self.control.role if self.control else ""

    @property
    def label(self) -> str:
        return (self.control.name or self.control.alias).rstrip(":* ") if self.control else ""

    @property
    def field(self) -> tuple[str, str, str]:
        """What makes a control the same one on another screen. The words around a field can hold what was typed."""
        return self.role, self.label, str(self.step.nth or self.step.within or "")

    @property
    def sends(self) -> bool:
        """Whether it is the kind of step that sends a form."""
        is_button = self.step.click is not None and self.role not in ("link", "radio", "option", *TICKED, *TAKE_TEXT)
        return is_button or self.step.press is not None

    @property
    def searches(self) -> bool:
        return self.step.type is not None and (self.role == "searchbox" or bool(re.match(r"(?i)search\b", self.label)))

    @property
    def only_looks(self) -> bool:
        return bool(self.step.back or self.step.reload or self.step.hover is not None or self.role == "link")


def recorded_steps(gestures: Sequence[Gesture], declared: Mapping[str, str]) -> tuple[list[RecordedStep], Secrets]:
    """The steps, and the passwords in them that are not among the `declared` secrets.

    They end where an address was typed, which no agent can do.
    """
    gestures = list(takewhile(lambda gesture: gesture.action, gestures))
    if len(gestures) > MOST_STEPS:
        raise NothingToRecord(f"the recording has {len(gestures)} steps, and a task can have {MOST_STEPS}")
    typed = _without_failed_logins([_labelled(gesture) for gesture in gestures])
    secrets = _passwords(typed, declared)
    mask = Masker(secrets)

    def masked(one: RecordedStep) -> RecordedStep:
        screen = mask.screen(one.screen)
        step = with_texts(one.step, mask.text)
        return RecordedStep(step, screen, screen.control(one.control.index) if one.control else None)

    return tidied(list(map(masked, typed))), secrets


def with_texts(step: ScriptStep, change: Callable[[str], str]) -> ScriptStep:
    """The step with each of its labels and values changed."""
    texts = {key: value for key, value in asdict(step).items() if key not in ("press", "role", "done")}
    changed: dict[str, object] = {key: change(value) for key, value in texts.items() if isinstance(value, str)}
    if isinstance(step.within, tuple):
        changed["within"] = tuple(map(change, step.within))
    return replace(step, **changed)


def login_steps(steps: Sequence[RecordedStep]) -> int:
    """How many of the first steps it takes to log in."""
    at = next((index for index, one in enumerate(steps) if one.role == "password"), None)
    if at is None or sum(control.role == "password" for control in steps[at].screen.controls) > 1:
        return 0
    end = next((index for index in range(at, len(steps)) if steps[index].sends), len(steps) - 1) + 1
    # In an app with no login, the task's own form can have a password.
    if end == len(steps) and not re.search(r"(?i)(log|sign).?(in|on)", f"{steps[-1].label} {steps[at].screen.title}"):
        return 0
    return end if sum(one.entered is not None for one in steps[:end]) <= _MOST_LOGIN_FIELDS else 0


def tidied(steps: list[RecordedStep]) -> list[RecordedStep]:
    """Without the clicks that only put the cursor in a field, and the entries that were changed before any was sent."""
    kept: list[RecordedStep] = []
    for one, following in zip(steps, [*steps[1:], None], strict=True):
        if one.step.click is not None and one.role in TAKE_TEXT and not _opens_something(one, following):
            continue
        earlier = next((other for other in _unsent(kept) if other.field == one.field), None)
        if earlier and one.role in TICKED:
            kept.remove(earlier)
        elif earlier and earlier.entered is not None and one.entered is not None and one.role != "listbox":
            kept[kept.index(earlier)] = with_fields(one, screen=earlier.screen, control=earlier.control)
        else:
            kept.append(one)
    return kept


def _unsent(steps: list[RecordedStep]) -> Iterator[RecordedStep]:
    for one in reversed(steps):
        if one.step.type is None and one.step.select is None and one.role not in (*TICKED, "radio"):
            return
        yield one


def _opens_something(click: RecordedStep, following: RecordedStep | None) -> bool:
    if following is None or following.control is None:
        return following is not None
    return all((c.role, c.name) != (following.role, following.control.name) for c in click.screen.controls)


def _without_failed_logins(steps: list[RecordedStep]) -> list[RecordedStep]:
    while 0 < (end := login_steps(steps)) < len(steps):
        password = next(one for one in steps if one.role == "password")
        if not login_steps(steps[end:]) or not any(one.field == password.field for one in steps[end : end + 2]):
            break
        steps = [one for one in steps[: end - 1] if one is not password] + steps[end:]
    return steps


def _passwords(steps: Sequence[RecordedStep], declared: Mapping[str, str]) -> Secrets:
    found: dict[str, str] = {}
    for one in steps:
        text = one.step.type
        is_named_so = len(text or "") >= SHORTEST and is_credential("", one.label, text)
        if (
            not (one.role == "password" or is_named_so)
            or not text
            or text in (*map(placeholder, declared), *found.values())
        ):
            continue
        if len(text) < SHORTEST:
            raise NothingToRecord(f"a password of fewer than {SHORTEST} characters cannot be hidden; use a longer one")
        exported = (name for name, value in os.environ.items() if value == text and re.search("PASS|SECRET", name))
        numbered = ("APP_PASSWORD" if number == 1 else f"APP_PASSWORD_{number}" for number in count(1))
        taken = {*declared, *found, *os.environ}
        found[next(exported, None) or next(name for name in numbered if name not in taken)] = text
    return Secrets(found)


def _labelled(gesture: Gesture) -> RecordedStep:
    screen, action = gesture.screen, gesture.action
    control = screen.control(getattr(action, "control", 0))
    label = _words(control)
    match action:
        case actions.Type(_, text):
            step = ScriptStep(type=text, into=label)
        case actions.Select(_, option):
            step = ScriptStep(select=option, among=label)
        case actions.Upload(_, file):
            step = ScriptStep(upload=file, into=label)
        case actions.Drag(_, to):
            step = ScriptStep(drag=label, to=_words(screen.control(to)))
        case actions.Press(key):
            step = ScriptStep(press=key)
        case actions.Back():
            step = ScriptStep(back=True)
        case actions.Reload():
            step = ScriptStep(reload=True)
        case _:
            assert action is not None
            step = replace(ScriptStep(), **{str(action.__struct_config__.tag): label})
    return RecordedStep(pinned_down(step, screen, control) if control else step, screen, control)


def _words(control: Control | None) -> str:
    return (control.name or control.alias).rstrip(":* ") or control.name if control else ""


def pinned_down(step: ScriptStep, screen: Screen, control: Control) -> ScriptStep:
    """The step with the least that tells its control from others of the same label."""
    cells = [cell for cell in control.context.split(" | ") if 0 < len(cell) <= _LONGEST_CONTEXT]
    # A number in a row is often a count or a time.
    cells.sort(key=lambda cell: (not re.search(r"[^\W\d]", cell), bool(re.search(r"\d:\d", cell))))
    places = [step.within, *([] if step.within else cells)]
    tries = [replace(step, within=within, role=role) for within in places for role in (None, control.role)]
    tries += [replace(step, role=control.role, nth=number) for number in range(1, len(screen.controls) + 1)]
    for one in tries:
        if target_of(one, screen) == control:
            return one
    raise NothingToRecord(f"{control.description} on {screen.title or screen.url!r} cannot be found by its label")
