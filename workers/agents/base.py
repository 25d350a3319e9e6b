"""The seam between a rollout and any agent."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from readproof.scorer.journal.harness import Harness
from readproof.workers.actions import Action
from readproof.workers.screen import Screen


class Briefing(Struct, frozen=True):
    """All that an agent is told before its first screen."""

    instruction: str
    harness: Harness
    options: dict[str, Any] = {}


class Decision(Struct, frozen=True):
    action: Action
    reason: str = ""


class Agent(Protocol):
    """Made anew for each rollout. It shares an event loop with other rollouts, so it must not block."""

    async def decide(self, screen: Screen) -> Decision | None:
        """The next action, or None to leave without a report."""


AgentFactory = Callable[[Briefing], Agent]
