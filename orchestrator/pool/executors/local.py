"""What one machine does for its workers: find them a browser and an image, start them, and clear up after them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import ReadproofError, describe
from readproof.common.process import scratch
from readproof.orchestrator.pool.executors import containers
from readproof.orchestrator.pool.executors.process import Role, RpcProcess
from readproof.workers.drivers.browser.locate import find_chromium
from readproof.workers.drivers.requirements import require
from readproof.workers.protocol import FromWorker, Start, Tell, WorkerConfig


class Needs(Struct, frozen=True):
    """What a run asks of any machine. `contained` is whether copies run in containers."""

    run_id: str
    kit: WorkerConfig
    chromium: str | None
    contained: bool


class LocalExecutor:
    """The local executor. `leaks` says what it could not remove."""

    fetch = None

    def __init__(self, start: Start) -> None:
        self.greeting = start
        self.leaks: dict[str, None] = {}

    @classmethod
    async def prepare(cls, needs: Needs) -> "LocalExecutor":
        require(needs.kit.surface)
        chromium = "" if needs.kit.on_desktop else find_chromium(needs.chromium)
        docker = await containers.prepare(needs.kit.app, needs.run_id) if needs.contained else None
        return cls(Start(needs.kit, chromium, docker))

    def new_worker(self, tell: Tell, log: FilteringBoundLogger) -> RpcProcess:
        return RpcProcess(Role("a worker", "readproof.workers", FromWorker, tell, partial(self._tidy, log)), log)

    async def sweep(self, log: FilteringBoundLogger) -> None:
        """Remove what killed runs left. A failure to is no reason not to run."""
        left = [str(path) for path in scratch.remove_abandoned()]
        if docker := self.greeting.containers:
            with self._noting_leaks(log):
                left += await containers.remove_abandoned(docker.engine)
        if left:
            log.info("leftovers removed", leftovers=left)

    async def _tidy(self, log: FilteringBoundLogger, folder: Path) -> None:
        if docker := self.greeting.containers:
            with self._noting_leaks(log):
                await containers.remove_owned(docker.engine, folder)

    @contextmanager
    def _noting_leaks(self, log: FilteringBoundLogger) -> Iterator[None]:
        try:
            yield
        except ReadproofError as error:
            cause = f"containers may be left, which `readproof clean` removes: {describe(error)}"
            self.leaks[cause] = None
            log.warning("leak", cause=cause)
