"""The messages between the orchestrator and a worker.

A worker is first told its `WorkerConfig`. It then answers each `RolloutRequest` with a stream of events:
`InstanceStarted`, a `StepTaken` for each step, `Terminated` and `Finished`. It waits after each until the orchestrator
has dealt with it. If the agent is the `Caller`, each step follows a `ScreenShown`, which the orchestrator replies to.
"""

from typing import Literal

from msgspec import Struct

from readproof.common.process.portable import IS_LINUX
from readproof.journal.case import Scalar
from readproof.journal.meta import DESKTOP_SURFACES, Limits, SurfaceName
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Step
from readproof.journal.verdict import Confinement, Reset
from readproof.scorer.stores.kinds import Readable
from readproof.workers.agents.base import AgentSource, Briefing
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.drivers.browser.gestures import File, Gesture
from readproof.workers.drivers.browser.spec import BrowserSpec
from readproof.workers.harness.guards import Guards
from readproof.workers.harness.procedures import ScriptedProcedure
from readproof.workers.sandbox.app import AppSpec, DockerConfig

Screenshots = Literal["none", "last", "steps"]


class WorkerConfig(Struct, frozen=True, tag=True):
    """The settings that all workers of a run share. Each machine fills in `chromium` and `docker` for itself."""

    run_id: str
    app: AppSpec
    secrets: dict[str, str] = {}
    surface: SurfaceName = "dom"
    draws_frames: bool = True
    fresh_browser: bool = False
    in_containers: bool = False
    chromium: str | None = None
    docker: DockerConfig | None = None
    confinement: ConfinementSpec = ConfinementSpec()
    browser: BrowserSpec = BrowserSpec()
    # For a browser with a window, the variables that name the user's screen.
    display: dict[str, str] | None = None
    traces: bool = False
    # Where the workers on one machine share the result of `prepare`, and its key if it is kept between commands.
    shared_folder: str | None = None
    cache_key: str | None = None

    @property
    def on_desktop(self) -> bool:
        return self.surface in DESKTOP_SURFACES

    @property
    def reuses_tabs(self) -> bool:
        """Not where rollouts have an address in common, or where a trace or a window shows the whole context.

        Nor on macOS, where hanging up on a connection throws away a request that has arrived and is not yet read.
        """
        app = self.app
        shares_address = app.reset or app.staging or app.compose or app.image or self.browser.allow
        return IS_LINUX and not (shares_address or self.traces or self.display is not None)


class Caller(Struct, frozen=True, tag=True):
    """The agent that is the program which runs the orchestrator, and chooses each step from there."""


class Person(Struct, frozen=True, tag=True):
    """The agent that is a person at the browser `chromium`, either in its window on `display` or through `cdp_port`."""

    chromium: str
    display: dict[str, str] | None = None
    cdp_port: int | None = None


class Enforced(Struct, frozen=True):
    """The parts of a harness that the episode enforces."""

    guards: Guards = Guards()
    procedures: tuple[ScriptedProcedure, ...] = ()


class RolloutRequest(Struct, frozen=True, tag=True):
    """All that a worker is told of one rollout. It never holds the expected change."""

    number: int
    parameters: dict[str, Scalar]
    credential_digest: str
    agent: AgentSource | Caller | Person
    briefing: Briefing
    limits: Limits
    screenshots: Screenshots
    files: dict[str, bytes] = {}
    # The number of the staging server that is held for it.
    server: int = 0
    # Where to leave a copy of its instance, if that does not start or the orchestrator asks for it.
    keep_in: str | None = None
    enforced: Enforced = Enforced()


class InstanceStarted(Struct, frozen=True, tag=True):
    """The event that an instance is ready, and no agent has touched it. `image` is the one it runs in, if any.

    `failed_reset` is why another had to be replaced by it. The reply is true to have this one replaced as well.
    """

    stores: tuple[Readable, ...]
    image: str | None
    confinement: Confinement | None = None
    name: str = ""
    reset: Reset | None = None
    failed_reset: str | None = None


class ScreenShown(Struct, frozen=True, tag=True):
    """The event that it is the `Caller`'s turn. The reply is its `Answer`, unless the screen `is_last`."""

    screen: Screen
    is_last: bool = False


class PersonActed(Struct, frozen=True, tag=True):
    """The event that comes often while a `Person` works, with what is new. The reply says whether they are done.

    `blocked` are the origins that their pages have asked for in vain.
    """

    done: list[Gesture | File]
    blocked: list[str]


class StepTaken(Struct, frozen=True, tag=True):
    """The event that an agent chose an action. The action is carried out once the step is saved.

    `passwords` are those that the worker has masked so far, to be masked in the agent's model calls too.
    """

    step: Step
    png: bytes | None
    passwords: tuple[str, ...] = ()


class Terminated(Struct, frozen=True, tag=True):
    """The event that the agent has stopped, the app has answered every write, and its `settle` command has succeeded.

    `wrote` says whether the app was sent a write. `refused` holds the paths of stores that the proxy answered with 404.
    `log` is what an agent that is a program printed, and `trace` is for Playwright's viewer. That is None if
    one was recorded and is withheld, since a password was typed. The reply is true to have a copy of the instance kept.
    """

    termination: Termination
    png: bytes | None
    wrote: bool = False
    refused: tuple[str, ...] = ()
    log: str = ""
    trace: bytes | None = b""


class Finished(Struct, frozen=True, tag=True):
    """The last event: `fault` is why the worker should be replaced, and `leak` why the instance may still be there."""

    fault: str | None = None
    leak: str | None = None


RolloutEvent = InstanceStarted | ScreenShown | PersonActed | StepTaken | Terminated | Finished
