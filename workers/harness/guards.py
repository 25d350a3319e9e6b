"""Guards: the rules of a harness by which an episode refuses an action."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from readproof.common.templates import fill_text
from readproof.journal.screen import Screen
from readproof.journal.steps import Action, Click, Drag, Point, Press, Select, Type, Upload, name_of
from readproof.scorer.judging.values.conditions import compiled
from readproof.workers.agents.replay import TAKE_CHOICE, TAKE_TEXT
from readproof.workers.drivers.keys import Chord
from readproof.workers.harness.conditions import Condition, Facts, Moment

_USE_A_NUMBER = "It cannot tell which control this action would work, so act on the control by its number."


class Guard(Struct, frozen=True):
    """A rule that refuses an action for which `when` holds, unless `require` holds too.

    `needs` are the instruction's values that it refers to. It does not apply to an instruction that lacks one.
    """

    message: str
    when: Condition
    require: Condition | None = None
    needs: tuple[str, ...] = ()


class Guards(Struct, frozen=True):
    """The contents of `guards.toml`. The named groups of `patterns` read values from the instruction.

    `actions` names the only actions that the agent may take itself, if it is limited. A procedure can take any.
    """

    patterns: tuple[str, ...] = ()
    guards: tuple[Guard, ...] = ()
    actions: tuple[str, ...] | None = None

    def values_in(self, instruction: str) -> dict[str, str]:
        """Where several patterns give one name, the first counts."""
        values: dict[str, str] = {}
        for pattern in self.patterns:
            found = compiled(pattern).search(instruction.encode())
            for name, part in found.groupdict().items() if found else ():
                if value := (part or b"").decode(errors="replace").strip():
                    values.setdefault(name.decode(), value)
        return values

    def applying_to(self, instruction: str) -> list[Guard]:
        values = self.values_in(instruction)
        return [guard for guard in self.guards if values.keys() >= set(guard.needs)]


class GuardChecker:
    """The guards of one episode, with what they remember of its steps."""

    def __init__(self, guards: Guards, instruction: str) -> None:
        self._guards = guards.applying_to(instruction)
        self._allowed = guards.actions
        # One flag for each `earlier`, so that a check costs the same however long the episode is.
        self._held: dict[int, bool | None] = {}
        self._facts = Facts(instruction, guards.values_in(instruction), lambda one: self._held.get(id(one), False))
        tops = (top for guard in self._guards for top in (guard.when, guard.require) if top)
        self._remembering = [condition for top in tops for condition in top.walk() if condition.earlier]
        self._is_in_field = False

    def refusal(self, screen: Screen, action: Action, *, in_procedure: bool = False) -> str:
        """The message of the first guard that refuses the action, or nothing."""
        if self._allowed and not in_procedure and name_of(type(action)) not in self._allowed:
            return f"The only actions that you may take are {', '.join(self._allowed)}."
        if message := self._first_message([Moment(screen, action), *_click_in(screen, action)]):
            return message
        return (message := self._first_message(self._may_amount_to(screen, action))) and f"{message} {_USE_A_NUMBER}"

    def note_screen(self, screen: Screen) -> None:
        self._note([Moment(screen)])

    def note_action(self, screen: Screen, action: Action, after: Screen) -> None:
        """An action that failed counts too, since a save can fail on the screen and still be stored."""
        has_led_on = (screen.url, screen.text) != (after.url, after.text)
        possible = [*self._may_amount_to(screen, action), *_click_in(screen, action)] if has_led_on else []
        self._note([Moment(screen, action)], possible)
        self._is_in_field = isinstance(action, Type) and not after.error

    def _first_message(self, moments: Iterable[Moment]) -> str:
        holds = self._facts.holds
        for moment in moments:
            for guard in self._guards:
                is_due = holds(guard.when, moment, if_unsure=True)
                if is_due and not (guard.require and holds(guard.require, moment, if_unsure=False)):
                    return fill_text(guard.message, self._facts.values, "a guard")
        return ""

    def _note(self, certain: Sequence[Moment], possible: Sequence[Moment] = ()) -> None:
        """A step that is only `possible` can make a guard refuse, and can never satisfy one."""

        def holds(condition: Condition | None, moments: Sequence[Moment]) -> bool:
            return condition is not None and any(self._facts.holds(condition, moment) for moment in moments)

        for condition in self._remembering:
            held = self._held.get(id(condition), False)
            if holds(condition.since, certain):
                held = False
            elif held is not True and holds(condition.earlier, certain):
                held = True
            elif held is False and holds(condition.earlier, possible):
                held = None
            self._held[id(condition)] = None if held and holds(condition.since, possible) else held

    def _may_amount_to(self, screen: Screen, action: Action) -> list[Moment]:
        """A screen does not say where its controls are, nor which has the focus, so these may work any of them."""
        controls, key = screen.controls, _key_of(action)
        if self._is_in_field and key:
            controls = tuple(control for control in controls if key == "Enter" and control.role == "button")
        if not self._guards or not (isinstance(action, Point) or key in ("Enter", "Space")):
            return []
        moments = [Moment(screen, Click(control.index)) for control in controls]
        if isinstance(action, Point) and action.text:
            moments += [Moment(screen, Type(control.index, action.text)) for control in controls]
        return moments


def _click_in(screen: Screen, action: Action) -> list[Moment]:
    """The click that an action comes to on a control that is not made for it, as an upload to a button does."""
    if (control := screen.control(getattr(action, "control", 0))) is None:
        return []
    is_click = (
        (isinstance(action, Drag) and action.to == action.control)
        or (isinstance(action, Upload) and control.role != "file")
        # On pixels, these begin with a click on whatever they name.
        or (isinstance(action, Type | Select) and control.role not in (*TAKE_TEXT, *TAKE_CHOICE))
    )
    return [Moment(screen, Click(control.index))] if is_click else []


def _key_of(action: Action) -> str | None:
    with suppress(ValueError):
        return Chord.parse(action.key).key if isinstance(action, Press) else None
    return None
