"""Guards: the rules of a harness by which an episode refuses an action."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from readproof.common.templates import fill_text
from readproof.journal.screen import Screen
from readproof.journal.steps import Action, Click, Point, Press, Type, name_of
from readproof.scorer.judging.values.conditions import compiled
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
        self._held: set[int] = set()
        self._facts = Facts(instruction, guards.values_in(instruction), lambda condition: id(condition) in self._held)
        tops = (top for guard in self._guards for top in (guard.when, guard.require) if top)
        self._remembering = [condition for top in tops for condition in top.walk() if condition.earlier]
        self._is_in_field = False

    def refusal(self, screen: Screen, action: Action, *, in_procedure: bool = False) -> str:
        """The message of the first guard that refuses the action, or nothing."""
        if self._allowed and not in_procedure and name_of(type(action)) not in self._allowed:
            return f"The only actions that you may take are {', '.join(self._allowed)}."
        if message := self._first_message([Moment(screen, action)]):
            return message
        return (message := self._first_message(self._may_amount_to(screen, action))) and f"{message} {_USE_A_NUMBER}"

    def note_screen(self, screen: Screen) -> None:
        self._note([Moment(screen)])

    def note_action(self, screen: Screen, action: Action, after: Screen) -> None:
        """An action that failed counts too, since a save can fail on the screen and still be stored."""
        has_led_on = (screen.url, screen.text) != (after.url, after.text)
        self._note([Moment(screen, action), *(self._may_amount_to(screen, action) if has_led_on else ())])
        self._is_in_field = isinstance(action, Type) and not after.error

    def _first_message(self, moments: Iterable[Moment]) -> str:
        holds = self._facts.holds
        for moment in moments:
            for guard in self._guards:
                if holds(guard.when, moment) and not (guard.require and holds(guard.require, moment)):
                    return fill_text(guard.message, self._facts.values, "a guard")
        return ""

    def _note(self, moments: Sequence[Moment]) -> None:
        def holds(condition: Condition | None) -> bool:
            return condition is not None and any(self._facts.holds(condition, moment) for moment in moments)

        for condition in self._remembering:
            if holds(condition.since):
                self._held.discard(id(condition))
            elif id(condition) not in self._held and holds(condition.earlier):
                self._held.add(id(condition))

    def _may_amount_to(self, screen: Screen, action: Action) -> list[Moment]:
        """A screen does not say where its controls are, nor which has the focus, so these may work any of them."""
        controls, key = screen.controls, _key_of(action)
        if self._is_in_field and key:
            controls = tuple(control for control in controls if key == "Enter" and control.role == "button")
        if not self._guards or not (isinstance(action, Point) or key in ("Enter", "Space")):
            return []
        if isinstance(action, Point) and action.text:
            return [Moment(screen, Type(control.index, action.text)) for control in controls]
        return [Moment(screen, Click(control.index)) for control in controls]


def _key_of(action: Action) -> str | None:
    with suppress(ValueError):
        return Chord.parse(action.key).key if isinstance(action, Press) else None
    return None
