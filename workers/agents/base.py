"""The seam between a rollout and any agent."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from readproof.common.process.commands import Command
from readproof.journal.harness import Harness
from readproof.journal.screen import Screen
from readproof.journal.steps import Action


class GatewayAccess(Struct, frozen=True):
    """An OpenAI-compatible base URL, and the key for it, which is good for this rollout only."""

    url: str
    token: str


class Importable(Struct, frozen=True, tag=True):
    """`path` is `module:name`, and `folder` a further place to look for the module."""

    path: str
    folder: str | None = None

    def load(self) -> "AgentFactory":
        if self.folder is not None and self.folder not in sys.path:
            sys.path.append(self.folder)
        factory: AgentFactory = pkgutil.resolve_name(self.path)
        return factory


class Program(Struct, frozen=True, tag=True):
    """An agent in a process of its own, which is run in `folder`."""

    command: Command
    folder: str


AgentSource = Importable | Program


class Halt(Exception):
    """Raised by an agent that cannot go on and has nothing to report. The message says why."""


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


class NoopAgent:
    def __init__(self, briefing: Briefing) -> None:
        pass

    async def decide(self, screen: Screen) -> Decision | None:
        return None
