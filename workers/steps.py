"""One line of a rollout's `steps.jsonl`."""

from msgspec import Struct

from readproof.workers.actions import Action
from readproof.workers.screen import Screen


class Step(Struct, frozen=True):
    """Written before the action is carried out. If that fails, the next step's screen says why."""

    number: int
    screen: Screen
    action: Action | None
    reason: str
    at_ms: int
    cost_usd: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
