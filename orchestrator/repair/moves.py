"""The steps that could come next on a screen, written so that they also fit other cases."""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from readproof.journal.case import Scalar
from readproof.journal.screen import Control, Screen
from readproof.orchestrator.config.scripts import filled
from readproof.workers.agents.replay import TAKE_CHOICE, TAKE_TEXT, ScriptStep, target_of

# A shorter value is too likely to stand in a label by chance.
_SHORTEST_PARAMETER = 3


def moves(screen: Screen, halted: ScriptStep, parameters: Mapping[str, Scalar]) -> Iterator[tuple[ScriptStep, Control]]:
    """A field is only ever given what the halted step had for it. Nothing is made up."""
    with_own_row = {c.name for c in screen.controls if _own_values(c.context, parameters)}
    for control in screen.controls:
        if not control.name or "disabled" in control.state:
            continue
        label = _template(control.name, parameters)
        if halted.select is not None and control.role in TAKE_CHOICE:
            step = ScriptStep(select=halted.select, among=label)
        elif halted.type is not None and control.role in TAKE_TEXT:
            step = ScriptStep(type=halted.type, into=label)
        elif control.role not in TAKE_TEXT + TAKE_CHOICE:
            step = ScriptStep(click=label)
        else:
            continue
        row, own_row = _template(control.context, parameters), _own_values(control.context, parameters)
        wordings = [step, replace(step, within=own_row), replace(step, within=own_row, role=control.role)]
        # Where one of several alike is in this case's own row, the others are other records.
        if control.name not in with_own_row:
            wordings.append(replace(step, within=row))
        if worded := next((one for one in wordings if aims_at(one, screen, parameters) == control), None):
            yield worded, control


def aims_at(step: ScriptStep, screen: Screen, parameters: Mapping[str, Scalar]) -> Control | None:
    return target_of(filled((step,), parameters, "a step")[0], screen)


def label_of(step: ScriptStep) -> str:
    return step.click or step.into or step.among or step.see or ""


def _own_values(row: str, parameters: Mapping[str, Scalar]) -> tuple[str, ...]:
    template = _template(row, parameters)
    return tuple(f"{{{name}}}" for name in parameters if f"{{{name}}}" in template)


def _template(text: str, parameters: Mapping[str, Scalar]) -> str:
    names = {str(value): name for name, value in parameters.items() if len(str(value or "")) >= _SHORTEST_PARAMETER}
    values = (rf"(?<!\w){re.escape(value)}(?!\w)" for value in sorted(names, key=len, reverse=True))
    return re.sub("|".join([*values, "[{}]"]), lambda m: f"{{{names[m[0]]}}}" if m[0] in names else m[0] * 2, text)
