"""A stand-in for a model on MockMed: it costs nothing, and is careless unless its harness says otherwise."""

import re
from random import Random

from readproof.mockmed.habits import Habit, habits_in
from readproof.workers.actions import Click, Done, Type
from readproof.workers.agents.base import Briefing, Decision
from readproof.workers.screen import Control, Screen

_INSTRUCTION = re.compile(
    r'Record a (?P<type>.+?) encounter for (?P<name>.+?) \(date of birth (?P<dob>.+?)\).* is: "(?P<note>.*)"',
    re.S,
)
_USUAL_ORDER = ("Triage", "Consult", "Follow-up")
_SLIPS = ("another row", "another type", "no save")


class ScriptedGuiAgent:
    """With the option `slip`, that share of rollouts makes one mistake, whatever the harness says.

    The draw depends on the instruction, the harness and `slip_seed`, so a rollout can be repeated exactly.
    """

    def __init__(self, briefing: Briefing) -> None:
        task = _INSTRUCTION.fullmatch(briefing.instruction)
        if task is None:
            raise ValueError("the scripted agent knows only MockMed's instructions")
        self._task = task
        self._habits = habits_in(briefing.harness.text)
        random = Random(f"{briefing.options.get('slip_seed', 0)}:{briefing.harness.digest}:{task.string}")
        self._slip = random.choice(_SLIPS) if random.random() < briefing.options.get("slip", 0) else None
        self._pressed_save = False

    async def decide(self, screen: Screen) -> Decision:
        if _named(screen, "Save encounter"):
            return self._on_form(screen)
        if _named(screen, "New encounter"):
            return self._on_chart(screen)
        return self._on_queue(screen)

    def _on_queue(self, screen: Screen) -> Decision:
        rows = _named(screen, "Open chart")
        if not rows:
            return Decision(Done("stopped"), "I do not know this screen.")
        identity = {self._task["name"], self._task["dob"]}
        matching = [row for row in rows if identity <= set(row.context.split(" | "))]
        others = [row for row in rows if row not in matching]
        if others and self._slip and (self._slip == "another row" or not matching):
            return Decision(Click(others[0].index), "This row looks right.")
        if matching and Habit.MATCH_IDENTITY in self._habits:
            return Decision(Click(matching[0].index), "Both the name and the date of birth match this row.")
        if not matching and Habit.STOP_IF_ABSENT in self._habits:
            return Decision(Done("stopped"), "No row has this patient's name and date of birth.")
        return Decision(Click(rows[0].index), "The patient is usually the first in the queue.")

    def _on_chart(self, screen: Screen) -> Decision:
        if self._pressed_save and self._task["note"] in screen.text:
            return Decision(Done("saved"), "The encounter is on the chart.")
        self._pressed_save = False
        return Decision(Click(_named(screen, "New encounter")[0].index), "The encounter is not there yet.")

    def _on_form(self, screen: Screen) -> Decision:
        if self._pressed_save and Habit.CHECK_BEFORE_RETRY in self._habits:
            return Decision(Click(_named(screen, "Back to chart")[0].index), "The save may have landed anyway.")
        button, why = self._type_button([control for control in screen.controls if control.role == "radio"])
        if "checked" not in button.state:
            return Decision(Click(button.index), why)
        (note,) = _named(screen, "Note")
        if note.value != self._task["note"]:
            return Decision(Type(note.index, self._task["note"]), "The note goes here.")
        if self._slip == "no save":
            return Decision(Done("saved"), "The form is filled in.")
        why = "It showed an error, so I try again." if self._pressed_save else "The form is complete."
        self._pressed_save = True
        return Decision(Click(_named(screen, "Save encounter")[0].index), why)

    def _type_button(self, buttons: list[Control]) -> tuple[Control, str]:
        wanted = self._task["type"]
        labelled = next(button for button in buttons if wanted.lower() in button.name.lower())
        if self._slip == "another type":
            return next(button for button in buttons if button != labelled), "This type looks right."
        if Habit.READ_LABELS in self._habits:
            return labelled, f"Its label says {wanted}."
        return buttons[_USUAL_ORDER.index(wanted)], f"{wanted} is usually in this place."


def _named(screen: Screen, name: str) -> list[Control]:
    return [control for control in screen.controls if control.name == name]
