"""What the orchestrator and a worker ask of each other."""

from typing import Literal

from msgspec import Struct

from readproof.scorer.journal.meta import Limits
from readproof.scorer.judging.case import Scalar
from readproof.scorer.judging.outcomes import Ending
from readproof.scorer.reward.protocol import HttpStore
from readproof.workers.agents.base import Briefing
from readproof.workers.steps import Step

Screenshots = Literal["none", "last", "steps"]


class ForkedApp(Struct, frozen=True):
    """`serve` is the import path of a function that serves one copy, in a fork or a container.

    In a container it has its own package and the pure-Python distributions that it `requires`.
    An app that does nothing on animation frames, transitions or scrolling can say `needs_frames=False`.
    """

    serve: str
    entry_path: str
    store_path: str
    needs_frames: bool = True
    requires: tuple[str, ...] = ()


class Containers(Struct, frozen=True):
    """For the Docker sandbox: the engine's socket, the image's id, and the run to label containers with."""

    engine: str
    image: str
    run_id: str


class Start(Struct, frozen=True, tag=True):
    """Warm up the browser and the sandbox."""

    chromium: str
    frames: bool
    app: ForkedApp
    containers: Containers | None


class Job(Struct, frozen=True, tag=True):
    """Do one rollout. Answered with `Finished`. It holds no expected change and no secret."""

    number: int
    setup: dict[str, Scalar]
    credential_digest: str
    agent: str
    briefing: Briefing
    limits: Limits
    screenshots: Screenshots


class Finished(Struct, frozen=True):
    """`fault` is why this worker should be replaced, and `leak` why its app copy may still be there."""

    fault: str | None = None
    leak: str | None = None


class Register(Struct, frozen=True, tag=True):
    job: int
    store: HttpStore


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


ToWorker = Start | Job
FromWorker = Register | Record | Screenshot | Conclude
