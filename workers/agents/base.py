"""The interface between a rollout and any agent."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from readproof.common.process.commands import Command
from readproof.journal.harness import Harness
from readproof.journal.meta import SurfaceName
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import HEIGHT, WIDTH, Action, actions_offered, name_of

NO_REPORT = Termination("silent", detail="the agent left without a report")
REPORT_REFUSED = Termination("silent", detail="a guard refused the agent's report")


class GatewayAccess(Struct, frozen=True):
    """The way to the gateway: an OpenAI-compatible base URL, and a key that is good for this rollout only."""

    url: str
    token: str


class Importable(Struct, frozen=True, tag=True):
    """An agent written in Python. `path` is `module:name`, and `folder` a further place to look for the module."""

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
    """The exception of an agent that cannot go on and has nothing to report. The message says why."""


class Parameter(Struct, frozen=True):
    """A text that a procedure must be given. With `options`, it must be one of those."""

    name: str
    description: str = ""
    options: tuple[str, ...] = ()


class Procedure(Struct, frozen=True):
    """What an agent is told of one of its harness's procedures."""

    name: str
    description: str
    parameters: tuple[Parameter, ...]


class Briefing(Struct, frozen=True):
    """All that an agent is told before its first screen."""

    instruction: str
    harness: Harness
    options: dict[str, Any] = {}
    gateway: GatewayAccess | None = None
    surface: SurfaceName = "dom"
    # The width and the height of a screenshot.
    size: tuple[int, int] = (WIDTH, HEIGHT)
    procedures: tuple[Procedure, ...] = ()
    # The names of the only actions that its harness lets it take.
    allowed: tuple[str, ...] | None = None

    @property
    def actions(self) -> list[type[Action]]:
        offered = actions_offered(on_dom=self.surface == "dom", vision=bool(self.options.get("vision")))
        return [action for action in offered if self.allowed is None or name_of(action) in self.allowed]


class Decision(Struct, frozen=True):
    """An agent's choice for one step. With no `action`, the same screen comes again with `problem` as its error."""

    action: Action | None
    reason: str = ""
    problem: str = ""


class Agent(Protocol):
    """An agent, made anew for each rollout. It shares an event loop with other rollouts, so it must not block."""

    async def decide(self, screen: Screen) -> Decision | None:
        """The next action, or None to leave without a report."""


AgentFactory = Callable[[Briefing], Agent]


class NoopAgent:
    """The agent that does nothing. No task may be passed by it."""

    def __init__(self, briefing: Briefing) -> None:
        pass

    async def decide(self, screen: Screen) -> Decision | None:
        return None
