"""The orchestrator's end of the keeper of staging servers (`workers/sandbox/staging/__main__.py`)."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError
from readproof.orchestrator.pool.executors.base import Peer, RpcProcess
from readproof.orchestrator.pool.slot import ProcessSlot
from readproof.workers.sandbox.staging.protocol import Held, Hold, KeeperConfig, Released

# Beside the time of a reset, which it still makes when readproof has been killed.
_EXIT_SECONDS = 5


@dataclass(frozen=True)
class Turn:
    """One rollout's use of the staging server with this number."""

    server: int
    reset_again: Callable[[], Awaitable[object]]


class StagingServers:
    """The queue for an app's staging servers."""

    def __init__(self, config: KeeperConfig, tasks: TaskGroup, log: FilteringBoundLogger) -> None:
        self._config = config
        grace = config.app.start_seconds + _EXIT_SECONDS
        new = partial(RpcProcess, "the keeper", "readproof.workers.sandbox.staging", log, grace_seconds=grace)
        self._slot = ProcessSlot(new, self._configure, tasks)
        self._free = list(range(len(config.app.staging)))
        self._vacancies = anyio.Semaphore(len(self._free))
        # Why each server that has not been reset since its last rollout was not.
        self.not_reset: dict[int, str] = {}

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Turn]:
        """Wait for a server that no other rollout is using, of this command or of any other."""
        async with self._vacancies:
            number = self._free.pop(0)
            try:
                async with (await self._slot.fill()).channel.stream(Hold(number), Held | Released) as receive:
                    await receive()
                    self.not_reset.pop(number, None)
                    is_held = True

                    async def reset_again() -> None:
                        nonlocal is_held
                        is_held = False
                        await receive(True)
                        is_held = True

                    try:
                        yield Turn(number, reset_again)
                    finally:
                        if is_held:
                            await self._release(number, receive)
            finally:
                self._free.append(number)

    async def _release(self, number: int, receive: Callable[[], Awaitable[Released]]) -> None:
        """A failure after the verdict never changes it."""
        with anyio.move_on_after(2 * self._config.app.start_seconds, shield=True):
            try:
                failure = (await receive()).failure
            except PlatformError as error:
                failure = f"{self._config.app.staging[number].url} was not reset: {error}"
            if failure:
                self.not_reset[number] = failure

    async def _configure(self, keeper: Peer) -> None:
        await keeper.channel.tell(self._config)
