"""Asking a model which steps are worth trying. It only chooses among those on the screen."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from readproof.journal.screen import Screen, clip
from readproof.orchestrator.repair.patches import BrokenStep
from readproof.orchestrator.runner.questions import Question
from readproof.workers.agents.prompt import object_schema, parse_reply
from readproof.workers.agents.replay import Script, ScriptStep

MOST_CHOICES = 3
_SCREEN_CHARACTERS = 4_000

_SYSTEM = f"""\
A recorded script for an app halts, because a screen has changed. You help to find the few steps that now do what the \
halted step did. Each of your choices is tried on a throwaway copy of the app.

Reply with one JSON object: {{"choices": [NUMBER, ...]}}, with up to {MOST_CHOICES} of the numbered steps, best first, \
or with none if this screen is a dead end."""
_SCHEMA = object_schema({"choices": {"type": "array", "items": {"type": "integer"}}})


class _Reply(Struct, frozen=True):
    choices: list[int]


def question(
    gap: BrokenStep, instruction: str, bridge: Script, screen: Screen, steps: Sequence[ScriptStep]
) -> Question:
    parts = {
        "Task": instruction,
        "Steps that still work": _listed(gap.script[: gap.index]),
        "The halted step": _listed([gap.step]),
        "Steps taken in its place so far": _listed(bridge),
        "The screen now": clip(screen.text, _SCREEN_CHARACTERS),
        "Possible next steps": "\n".join(f"[{number}] {_listed([step])}" for number, step in enumerate(steps, 1)),
    }
    return Question("repair", _SYSTEM, "\n\n".join(f"{name}:\n{text}" for name, text in parts.items()), _SCHEMA)


def choices(reply: str, steps: Sequence[ScriptStep]) -> list[ScriptStep] | None:
    """None for a reply that cannot be used."""
    try:
        numbers = dict.fromkeys(parse_reply(reply, _Reply).choices)
    except ValueError:
        return None
    chosen = [steps[number - 1] for number in numbers if 1 <= number <= len(steps)]
    return chosen[:MOST_CHOICES] if chosen or not numbers else None


def _listed(steps: Sequence[ScriptStep]) -> str:
    return "\n".join(msgspec.json.encode(step).decode() for step in steps) or "(none)"
