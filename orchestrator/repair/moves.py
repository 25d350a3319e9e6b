"""The steps that could come next on a screen, and asking a model which of them are worth trying."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from readproof.common.templates import unfilled
from readproof.journal.case import Scalar
from readproof.journal.screen import Control, Screen, clip
from readproof.orchestrator.runner.questions import Question
from readproof.orchestrator.runner.results import RolloutResult
from readproof.workers.agents.prompt import object_schema, parse_reply
from readproof.workers.agents.replay import TAKE_CHOICE, TAKE_TEXT, Script, ScriptStep, filled, target_of

MOST_CHOICES = 3
_SCREEN_CHARACTERS = 4_000

# Stored replies are found by their prompt, so a change to it makes a resume pay again.
_SYSTEM = f"""\
A recorded script for an app halts, because a screen has changed. You help to find the few steps that now do what the \
halted step did. Each of your choices is tried on a throwaway copy of the app.

Reply with one JSON object: {{"choices": [NUMBER, ...]}}, with up to {MOST_CHOICES} of the numbered steps, best first, \
or with none if this screen is a dead end."""
_SCHEMA = object_schema({"choices": {"type": "array", "items": {"type": "integer"}}})


class _Reply(msgspec.Struct, frozen=True):
    """A model's reply: the numbers of the steps that it chose."""

    choices: list[int]


class BrokenStep(msgspec.Struct, frozen=True):
    """The step of a script at which a rollout halted. `parameters` are those of that rollout's case."""

    script: Script
    index: int
    rollout: RolloutResult
    parameters: Mapping[str, Scalar]

    @property
    def step(self) -> ScriptStep:
        return self.script[self.index]


def moves(screen: Screen, halted: ScriptStep, parameters: Mapping[str, Scalar]) -> Iterator[tuple[ScriptStep, Control]]:
    """A step for each control, worded to fit other cases too. A field is only ever given the halted step's value."""
    with_own_row = {c.name for c in screen.controls if _own_values(c.context, parameters)}
    for control in screen.controls:
        if not control.name or "disabled" in control.state:
            continue
        label = unfilled(control.name, parameters)
        if halted.select is not None and control.role in TAKE_CHOICE:
            step = ScriptStep(select=halted.select, among=label)
        elif halted.type is not None and control.role in TAKE_TEXT:
            step = ScriptStep(type=halted.type, into=label)
        elif control.role not in TAKE_TEXT + TAKE_CHOICE:
            step = ScriptStep(click=label)
        else:
            continue
        row, own_row = unfilled(control.context, parameters), _own_values(control.context, parameters)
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


def next_step_question(broken: BrokenStep, patch: Script, screen: Screen, steps: Sequence[ScriptStep]) -> Question:
    parts = {
        "Task": broken.rollout.instruction,
        "Steps that still work": _listed(broken.script[: broken.index]),
        "The halted step": _listed([broken.step]),
        "Steps taken in its place so far": _listed(patch),
        "The screen now": clip(screen.text, _SCREEN_CHARACTERS),
        "Possible next steps": "\n".join(f"[{number}] {_listed([step])}" for number, step in enumerate(steps, 1)),
    }
    prompt = "\n\n".join(f"{name}:\n{text}" for name, text in parts.items())
    return Question("repair", _SYSTEM, prompt, _SCHEMA, broken.rollout.sensitive)


def chosen_steps(reply: str, steps: Sequence[ScriptStep]) -> list[ScriptStep] | None:
    """None for a reply that cannot be used."""
    try:
        numbers = dict.fromkeys(parse_reply(reply, _Reply).choices)
    except ValueError:
        return None
    chosen = [steps[number - 1] for number in numbers if 1 <= number <= len(steps)]
    return chosen[:MOST_CHOICES] if chosen or not numbers else None


def _listed(steps: Sequence[ScriptStep]) -> str:
    return "\n".join(msgspec.json.encode(step).decode() for step in steps) or "(none)"


def _own_values(row: str, parameters: Mapping[str, Scalar]) -> tuple[str, ...]:
    template = unfilled(row, parameters)
    return tuple(f"{{{name}}}" for name in parameters if f"{{{name}}}" in template)
