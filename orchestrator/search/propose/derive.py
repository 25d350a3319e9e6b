"""Turning a rollout that went right into a procedure, from nothing but what its agent saw and did."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import tomlkit
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.templates import unfilled
from readproof.journal import steps
from readproof.journal.harness import PROCEDURES, Harness, tidy
from readproof.journal.screen import MASK, Control, Screen
from readproof.orchestrator.config.harness import enforced_parts
from readproof.orchestrator.config.scripts import script_array
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.trajectories import seems_wrong
from readproof.orchestrator.search.propose.wording import text_rejection_reason
from readproof.workers.agents.replay import ScriptStep, filled, has_words, target_of

MOST_DERIVED = 3
_MOST_OPTIONS = 12
_CHOICES = ("radio", "option", "menuitemradio")


class _Unfit(Exception):
    """The error for a rollout with a step that no script can name."""


def derived_procedures(results: Sequence[RolloutResult], harness: Harness, *, readback: bool) -> dict[str, str]:
    """The files of a few different procedures that the harness does not have yet, by their paths."""
    files: dict[str, str] = {}
    instructions = {result.instruction for result in results}
    right = [result for result in results if result.said == "saved" and not seems_wrong(result, readback=readback)]
    for result in sorted(right, key=lambda result: len(result.steps)):
        try:
            name, text = _Derivation(result, instructions - {result.instruction}, _rows_of_others(result, right)).file()
            enforced_parts(Harness({f"{PROCEDURES}/{name}.toml": text}))
        except (_Unfit, InputError):
            continue
        if text in (harness.files | files).values() or text_rejection_reason(text, "", results):
            continue
        paths = (f"{PROCEDURES}/{name}{f'_{number}' if number > 1 else ''}.toml" for number in range(1, 100))
        files[next(path for path in paths if path not in harness.files | files)] = text
        if len(files) == MOST_DERIVED:
            break
    return files


def _rows_of_others(result: RolloutResult, right: Sequence[RolloutResult]) -> set[str]:
    """The rows that the task's other cases all acted in too. Those are the app's own, as a menu's are."""
    rows = [
        {(step.screen.control(getattr(step.action, "control", 0)) or _NONE).context for step in other.steps}
        for other in right
        if other.task == result.task and other.instruction != result.instruction
    ]
    return set.intersection(*rows) if rows else set()


class _Derivation:
    """One rollout's steps as a script. `others` are other cases' instructions, which show what differs by case."""

    def __init__(self, result: RolloutResult, others: set[str], fixed_rows: set[str]) -> None:
        self._result = result
        self._others = others
        self._fixed_rows = fixed_rows
        self._values: dict[str, str] = {}
        self._described: dict[str, Any] = {}

    def file(self) -> tuple[str, str]:
        """Its name and its text."""
        taken = [step for step, after in pairwise(self._result.steps) if not after.screen.error]
        taken = [step for step in taken if step.action and not isinstance(step.action, steps.Scroll | steps.Call)]
        if all(step.procedure for step in taken) or any(step.requests for step in self._result.steps):
            raise _Unfit
        script = [self._step(step.action, step.screen) for step in taken]
        buttons = [
            step.click
            for step, done in zip(script, taken, strict=True)
            if step.click and (done.screen.control(getattr(done.action, "control", 0)) or _NONE).role == "button"
        ]
        last, typed = self._result.steps[-1].screen, [step.type for step in script if step.type]
        if shown := [one for one in typed if (value := self._values.get(one[1:-1])) and value in last.text]:
            script.append(ScriptStep(see=shown[-1]))

        document = tomlkit.document()
        document["description"] = f"From the first screen, do all the steps up to {(buttons or ['the end'])[-1]}."
        document["steps"] = script_array(script)
        document["parameters"] = parameters = tomlkit.table()
        for name, described in self._described.items():
            parameters[name] = described
        return _name(buttons[-1] if buttons else "", "do_task") + "_steps", tidy(tomlkit.dumps(document))

    def _step(self, action: steps.Action | None, screen: Screen) -> ScriptStep:
        if isinstance(action, steps.Press):
            return ScriptStep(press=unfilled(action.key, {}))
        if isinstance(action, steps.Back | steps.Reload | steps.Wait):
            return replace(ScriptStep(), **{steps.name_of(type(action)): True})
        if action is None or (control := screen.control(getattr(action, "control", 0))) is None:
            raise _Unfit
        label = self._label(control, screen)
        match action:
            case steps.Type(text=text):
                step = ScriptStep(type=self._entered(text, control), into=label)
            case steps.Select(option=option):
                step = ScriptStep(select=self._parameter(option, control.name, control.options), among=label)
            case steps.Upload(file=file):
                step = ScriptStep(upload=self._parameter(file, control.name), into=label)
            case steps.Drag(to=to):
                step = ScriptStep(drag=label, to=self._label(screen.control(to) or _NONE, screen))
            case _:
                step = replace(ScriptStep(), **{steps.name_of(type(action)): label})
        return self._aimed(step, control, screen)

    def _aimed(self, step: ScriptStep, control: Control, screen: Screen) -> ScriptStep:
        """With as much of its row as it takes. Two cells are taken even if one will do, since names repeat."""
        cells = [(cell, heading) for cell, heading in _cells(control, screen) if self._is_of_the_case(cell)]
        for count in range(min(2, len(cells)), len(cells) + 1):
            within = tuple(self._parameter(cell, heading) for cell, heading in cells[:count])
            for wording in (replace(step, within=within), replace(step, within=within, role=control.role)):
                if target_of(filled((wording,), self._values, "a step")[0], screen) == control:
                    return wording
        # A row that the instruction does not describe was chosen by something that a script cannot see.
        in_group = replace(step, within=unfilled(control.context, {}))
        is_own = " | " not in control.context or (not cells and control.context in self._fixed_rows)
        if is_own and target_of(filled((in_group,), self._values, "")[0], screen) == control:
            return in_group
        raise _Unfit

    def _label(self, control: Control, screen: Screen) -> str:
        if not (label := control.name or control.alias):
            raise _Unfit
        if control.role in _CHOICES:
            alike = [c.name for c in screen.controls if (c.role, c.context) == (control.role, control.context)]
            return self._parameter(label, control.context if " | " not in control.context else "", alike)
        if control.role != "link":
            return unfilled(label, {})
        if self._is_of_the_case(label):
            return self._parameter(label, dict(_cells(control, screen)).get(label, "record"))
        named = [value for value in self._result.sensitive if has_words(label, value) and self._is_of_the_case(value)]
        return self._parameter(max(named, key=len), "record") if named else unfilled(label, {})

    def _entered(self, text: str, field: Control) -> str:
        if not text or re.fullmatch(r"<secret:\w+>", text):
            return text
        return self._parameter(text if text != MASK else f"{MASK} {field.index}", field.name)

    def _is_of_the_case(self, text: str) -> bool:
        if not re.search(r"\w", text) or not has_words(self._result.instruction, text):
            return False
        return not self._others or not all(has_words(other, text) for other in self._others)

    def _parameter(self, value: str, label: str, options: Sequence[str] = ()) -> str:
        """The template that stands for this value from now on."""
        name = next((name for name, known in self._values.items() if known == value), None)
        if name is None:
            stem = _name(label, "value")
            name = stem if stem not in self._values else f"{stem}_{len(self._values) + 1}"
            self._values[name] = value
            self._described[name] = described = f"What the task gives for “{label.rstrip(':* ')}”." if label else ""
            is_private = any(has_words(option, one) for option in options for one in self._result.sensitive)
            if 1 < len(options) <= _MOST_OPTIONS and not is_private:
                self._described[name] = table = tomlkit.inline_table()
                table.update(description=described, options=list(options))
        return f"{{{name}}}"


_NONE = Control(0, "", "")


def _cells(control: Control, screen: Screen) -> list[tuple[str, str]]:
    """Each cell of the control's row, with its column's heading if the table's first line is on the screen."""
    if " | " not in control.context:
        return [(control.context, "group")] if control.context and control.role not in _CHOICES else []
    cells, lines = control.context.split(" | "), screen.text.splitlines()
    end = next((number for number, line in enumerate(lines) if control.context in line), 0)
    start = end
    while start and " | " in lines[start - 1]:
        start -= 1
    headings = lines[start].split(" | ") if start < end else []
    return [(cell, headings[number] if number < len(headings) else "row") for number, cell in enumerate(cells)]


def _name(label: str, otherwise: str) -> str:
    return "_".join(re.findall(r"[a-z][a-z0-9]*", label.lower())[:3])[:32] or otherwise
