"""What the orchestrator and a worker ask of each other."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from readproof.scorer.journal.meta import Limits
from readproof.scorer.judging.case import Scalar
from readproof.scorer.judging.outcomes import Ending
from readproof.scorer.stores.kinds import Store
from readproof.workers.agents.base import AgentSource, Briefing
from readproof.workers.apps import App
from readproof.workers.steps import Step

Screenshots = Literal["none", "last", "steps"]


class Containers(Struct, frozen=True):
    """For the Docker sandbox: the engine's socket, the image's id, and the run to label containers with."""

    engine: str
    image: str
    run_id: str


class Start(Struct, frozen=True, tag=True):
    """Warm up the browser and the sandbox."""

    chromium: str
    frames: bool
    app: App
    containers: Containers | None
    secrets: dict[str, str]
    fresh_browser: bool = False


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
    stores: tuple[Store, ...]


class Record(Struct, frozen=True, tag=True):
    job: int
    step: Step


class Screenshot(Struct, frozen=True, tag=True):
    job: int
    step: int | None
    png: bytes


class Conclude(Struct, frozen=True, tag=True):
    job: int
    ending: Ending


ToWorker = Start | Probe | Job
FromWorker = Register | Record | Screenshot | Conclude
Tell = Callable[[FromWorker], Awaitable[None]]
