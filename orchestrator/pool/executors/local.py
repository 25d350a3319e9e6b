"""The local executor: workers as processes on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import ReadproofError, describe
from readproof.common.process import scratch
from readproof.orchestrator.pool.executors import containers
from readproof.orchestrator.pool.executors.base import RpcProcess
from readproof.workers.confinement.trial import possible_confinement
from readproof.workers.drivers.browser.locate import find_chromium
from readproof.workers.drivers.requirements import require
from readproof.workers.protocol import WorkerConfig
from readproof.workers.sandbox.docker.leftovers import remove_owned


class LocalExecutor:
    """The executor that starts workers on this machine, and clears up after them."""

    def __init__(self, config: WorkerConfig, warning: str | None = None) -> None:
        self.config = config
        # Why the agent is less confined on this machine than was asked for, if it is.
        self.warning = warning
        self.leaks: dict[str, None] = {}

    @classmethod
    async def prepare(cls, config: WorkerConfig) -> Self:
        """Find this machine's browser, try its confinement, and build the app's image if it has to."""
        require(config.surface)
        chromium = None if config.on_desktop else find_chromium(config.chromium, headed=config.display is not None)
        confinement, warning = await possible_confinement(config.confinement)
        if warning:
            logging.getLogger("readproof").warning(warning)
        config = await containers.prepare(config) if config.in_containers else config
        return cls(replace(config, chromium=chromium, confinement=confinement), warning)

    def new_worker(self, log: FilteringBoundLogger) -> RpcProcess:
        return RpcProcess("a worker", "readproof.workers", log, clean_up=partial(self._remove_containers, log))

    async def sweep(self, log: FilteringBoundLogger) -> None:
        """A failure to is no reason not to run."""
        left = []
        if docker := self.config.docker:
            with self._noting_leaks(log):
                left += await containers.remove_abandoned(docker.engine)
        left += map(str, scratch.remove_abandoned())
        if left:
            log.info("leftovers removed", leftovers=left)

    async def _remove_containers(self, log: FilteringBoundLogger, folder: Path) -> None:
        if docker := self.config.docker:
            with self._noting_leaks(log):
                await remove_owned(docker.engine, folder)

    @contextmanager
    def _noting_leaks(self, log: FilteringBoundLogger) -> Iterator[None]:
        try:
            yield
        except ReadproofError as error:
            cause = f"containers may be left, which `readproof clean` removes: {describe(error)}"
            self.leaks[cause] = None
            log.warning("leak", cause=cause)
