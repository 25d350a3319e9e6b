"""What the orchestrator and a worker ask of each other."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from readproof.journal.case import Scalar
from readproof.journal.meta import DESKTOP_SURFACES, Limits, SurfaceName
from readproof.journal.outcomes import Termination
from readproof.journal.steps import Step
from readproof.scorer.stores.kinds import Readable
from readproof.workers.agents.base import AgentSource, Briefing
from readproof.workers.sandbox.app import App, AppSpec

Screenshots = Literal["none", "last", "steps"]


class Containers(Struct, frozen=True):
    """For the Docker sandbox: the engine's socket, the image's id, and the run to label containers with."""

    engine: str
    image: str
    run_id: str


class WorkerConfig(Struct, frozen=True):
    """What a run's workers are set up with, on whichever machine. `frames` is whether the browser draws."""

    app: App
    secrets: dict[str, str]
    frames: bool
    fresh_browser: bool = False
    surface: SurfaceName = "dom"

    @property
    def on_desktop(self) -> bool:
        return self.surface in DESKTOP_SURFACES


class Start(Struct, frozen=True, tag=True):
    """Warm up the browser and the sandbox."""

    kit: WorkerConfig
    chromium: str
    containers: Containers | None

    @property
    def image(self) -> str | None:
        """The image that the app runs in."""
        if isinstance(app := self.kit.app, AppSpec):
            return app.image.name if app.image else None
        return self.containers.image if self.containers else None


class Probe(Struct, frozen=True, tag=True):
    """Start a copy and register it, only to show that this can be done."""

    number: int
    setup: dict[str, Scalar]
    credential_digest: str


class Job(Struct, frozen=True, tag=True):
    """Do one rollout. Answered with `Finished`. It holds no expected change."""

    number: int
    setup: dict[str, Scalar]
    credential_digest: str
    agent: AgentSource
    briefing: Briefing
    limits: Limits
    screenshots: Screenshots


class Finished(Struct, frozen=True):
    """`fault` is why this worker should be replaced, and `leak` why its app copy may still be there."""

    fault: str | None = None
    leak: str | None = None


class Register(Struct, frozen=True, tag=True):
    job: int
    stores: tuple[Readable, ...]
    image: str | None


class Record(Struct, frozen=True, tag=True):
    job: int
    step: Step


class Screenshot(Struct, frozen=True, tag=True):
    job: int
    step: int | None
    png: bytes


class Conclude(Struct, frozen=True, tag=True):
    job: int
    ending: Termination


ToWorker = Start | Probe | Job
FromWorker = Register | Record | Screenshot | Conclude
Tell = Callable[[FromWorker], Awaitable[None]]
