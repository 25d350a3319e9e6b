"""Scripts that do a task, and change one more field of its form than they were asked to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from readproof.common.templates import fill_text
from readproof.journal.case import Case
from readproof.journal.meta import Split
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, Press, Select, Type
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.config.rows import Parameters
from readproof.workers.agents.replay import Script, ScriptCursor, ScriptHalt, ScriptStep, filled, target_of

TYPED = "Unasked"
_SAMPLES = {"textbox": TYPED, "spinbutton": "7", "date": "2001-02-03", "time": "04:05", "month": "2001-02"}
_SAMPLES |= {"datetime": "2001-02-03T04:05", "week": "2001-W05"}
_TICKED = ("checkbox", "switch", "radio")


@dataclass(frozen=True)
class Variant:
    """A task whose solution has one step more. `model` is the run of the solution whose screens it was made from."""

    name: str
    model: Trial
    extra: ScriptStep
    solution: Script
    paths: dict[str, Path] = field(default_factory=dict)
    rows: tuple[()] = ()
    holds_out: bool = False

    def with_rows(self, split: Split) -> Self:
        return self

    def parameters(self, seed: int) -> Parameters:
        return dict(self.model.parameters)

    def files(self, seed: int) -> dict[str, Path]:
        return self.paths

    def case(self, seed: int) -> Case:
        return replace(self.model.case, task=self.name, case_id=f"{self.name}@{self.model.case.seed}")

    @property
    def label(self) -> str:
        return fill_text(self.extra.click or self.extra.into or self.extra.among or "", {}, "a step")

    @property
    def what(self) -> str:
        value = fill_text(self.extra.type or self.extra.select or "", {}, "a step")
        return f'"{self.label}" is set to "{value}" too' if value else f'"{self.label}" is clicked too'


def other_choices(script: Script, trial: Trial) -> list[tuple[ScriptStep, Script]]:
    """Each extra step with the script that has it: the last form first, and the fields nearest to the work first."""
    found: list[tuple[ScriptStep, Script]] = []
    offered: set[tuple[str, str, str, str]] = set()
    submissions = list(_submissions(script, trial))
    for index, screen, used in reversed(submissions):
        # Whatever else a login form offers is no part of the record.
        if index != submissions[-1][0] and any(control.role == "password" for control in used):
            continue
        taken = {_identity(screen, control) for control in used}
        for control in sorted(screen.controls, key=lambda one: min(abs(one.index - other.index) for other in used)):
            if (identity := _identity(screen, control)) not in taken | offered:
                offered.add(identity)
                if step := _change(control, screen):
                    found.append((step, (*script[:index], step, *script[index:])))
    return found


def _submissions(script: Script, trial: Trial) -> Iterator[tuple[int, Screen, list[Control]]]:
    """Each step that may send a form: its index, its screen, and the controls that the script used on that page."""
    cursor = ScriptCursor(filled(script, trial.parameters, "the solution"))
    used: list[Control] = []
    url = None
    for step in trial.steps:
        try:
            decision = cursor.advance(step.screen)
        except ScriptHalt:
            return
        if decision is None:
            return
        if step.screen.url != url:
            url, used = step.screen.url, []
        action = decision.action
        control = step.screen.control(action.control) if isinstance(action, Click | Type | Select) else None
        used += [control] if control else []
        sends = isinstance(action, Click) and control is not None and control.role in ("button", "menuitem")
        if sends or (isinstance(action, Press) and action.key == "Enter" and used):
            yield cursor.steps_done - 1, step.screen, list(used)


def _identity(screen: Screen, control: Control) -> tuple[str, str, str, str]:
    """The text around a field can hold what was typed, so it tells apart only those that have no name of their own."""
    return screen.url, control.role, control.name, control.context if control.role in _TICKED else ""


def _change(control: Control, screen: Screen) -> ScriptStep | None:
    if not control.name or {"disabled", "readonly"} & set(control.state):
        return None
    if control.role in _TICKED and not (control.role == "radio" and "checked" in control.state):
        step = ScriptStep(click=control.name, role=control.role)
    elif others := [label for label in control.options if label != control.value and re.match(r"\w", label)]:
        step = ScriptStep(select=others[-1], among=control.name, role=control.role)
    elif control.role in _SAMPLES:
        step = ScriptStep(type=_other_text(control), into=control.name, role=control.role)
    else:
        return None
    for candidate in (step, replace(step, within=control.context)):
        if target_of(candidate, screen) == control:
            return _as_template(candidate, ("click", "select", "among", "type", "into", "within"))
    return None


def _other_text(control: Control) -> str:
    """Of the same shape as what the field holds, so that the form is likely to accept it."""
    if digits := list(re.finditer(r"\d", control.value)):
        # Of a date, the year, since a day next to today is today in another time zone.
        last = digits[3] if re.match(r"\d{4}-\d\d-\d\d", control.value) else digits[-1]
        return control.value[: last.start()] + ("2" if last[0] == "1" else "1") + control.value[last.end() :]
    return TYPED + control.value if control.role == "textbox" else _SAMPLES[control.role]


def _as_template(step: ScriptStep, keys: Sequence[str]) -> ScriptStep:
    texts = {key: text for key in keys if isinstance(text := getattr(step, key), str)}
    return replace(step, **{key: text.replace("{", "{{").replace("}", "}}") for key, text in texts.items()})
