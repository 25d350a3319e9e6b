"""Procedures: scripts of a harness that an agent calls as one action."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from readproof.common.errors import nearest
from readproof.journal.screen import Screen
from readproof.journal.steps import Call
from readproof.workers.agents.base import Decision, Procedure
from readproof.workers.agents.replay import Script, ScriptCursor, ScriptHalt, ScriptStep, filled

# Scrolling for a control counts too, and a page can scroll for ever.
MAX_ACTIONS = 300


class ProcedureHalt(Exception):
    """The error for a call that was refused or could not go on. Its message is for the agent."""


class ScriptedProcedure(Struct, frozen=True):
    """A procedure's file: what an agent is told of it, and its steps."""

    procedure: Procedure
    steps: Script


class ProcedureRun:
    """One call of a procedure. Making it raises `ProcedureHalt` if the name or an argument is wrong."""

    def __init__(self, procedures: Sequence[ScriptedProcedure], call: Call) -> None:
        known = {one.procedure.name: one for one in procedures}
        if (found := known.get(call.procedure)) is None:
            others = nearest(call.procedure, known) or f"; the harness has {', '.join(known) or 'none'}"
            raise ProcedureHalt(f"there is no procedure {call.procedure[:100]!r}{others}")
        self._name = call.procedure
        if problem := _argument_problem(found.procedure, call):
            raise ProcedureHalt(f"{self._name} did nothing, since {problem}")
        self.script = filled(found.steps, call.arguments, self._name)
        if any(map(has_blank_label, self.script)):
            raise ProcedureHalt(f"{self._name} did nothing, since an argument that it finds a control by is empty")
        self._cursor = ScriptCursor(self.script)
        self._actions = 0

    def advance(self, screen: Screen) -> Decision | None:
        """The next action, or None once all steps are done. Raises `ProcedureHalt`."""
        try:
            if self._actions == MAX_ACTIONS:
                raise ScriptHalt(self._cursor.steps_done + 1, f"it has taken {MAX_ACTIONS} actions")
            decision = self._cursor.advance(screen)
        except ScriptHalt as halt:
            done = "The steps before that were carried out" if halt.step_number > 1 else "No other step was taken"
            place = f"step {halt.step_number} of {len(self.script)}"
            raise ProcedureHalt(f"{self._name} halted at {place}: {halt.why.rstrip('.')}. {done}") from None
        self._actions += 1
        return decision and replace(decision, reason=decision.reason if self._cursor.searching else "")


def _argument_problem(procedure: Procedure, call: Call) -> str | None:
    names = [parameter.name for parameter in procedure.parameters]
    if set(call.arguments) != set(names):
        given = ", ".join(call.arguments)[:200] or "none"
        return f"its arguments are {', '.join(names) or 'none'}, and it was given {given}"
    for parameter in procedure.parameters:
        if parameter.options and call.arguments[parameter.name] not in parameter.options:
            return f"{parameter.name} must be one of {', '.join(map(repr, parameter.options))}"
    return None


def has_blank_label(step: ScriptStep) -> bool:
    """Every row contains an empty text, so the step would act on a record that nobody chose."""
    labels = [value for key, value in asdict(step).items() if key not in ("type", "select", "within")]
    rows = (step.within,) if isinstance(step.within, str) else step.within
    return any(isinstance(text, str) and not text.strip(":* \t\r\n") for text in (*labels, *rows))
