"""The seam between a rollout and any agent."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from readproof.scorer.journal.harness import Harness
from readproof.workers.actions import Action
from readproof.workers.screen import Screen


class GatewayAccess(Struct, frozen=True):
    """An OpenAI-compatible base URL, and the key for it, which is good for this rollout only."""

    url: str
    token: str


class Briefing(Struct, frozen=True):
    """All that an agent is told before its first screen."""

    instruction: str
    harness: Harness
    options: dict[str, Any] = {}
    gateway: GatewayAccess | None = None


class Decision(Struct, frozen=True):
    """With no `action`, the step is lost and the same screen comes again, with `problem` as its error."""

    action: Action | None
    reason: str = ""
    problem: str = ""


class Agent(Protocol):
    """Made anew for each rollout. It shares an event loop with other rollouts, so it must not block."""

    async def decide(self, screen: Screen) -> Decision | None:
        """The next action, or None to leave without a report."""


AgentFactory = Callable[[Briefing], Agent]
