"""A place that is always filled: when its process dies or is retired, the next user gets a new one."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from readproof.common.errors import PlatformError
from readproof.common.rpc import PeerGone
from readproof.orchestrator.pool.executors.base import Peer

START_SECONDS = 90
START_TRIES = 3


class ProcessSlot:
    """The holder of one worker's process, which starts it on demand and replaces it when it dies or is retired.

    A process is retired after `lifetime` leases, so that whatever it leaks cannot add up over a night.
    """

    def __init__(
        self,
        new: Callable[[], Peer],
        configure: Callable[[Peer], Awaitable[None]],
        tasks: TaskGroup,
        lifetime: float = math.inf,
    ) -> None:
        self._new = new
        self._configure = configure
        self._tasks = tasks
        self._current: Peer | None = None
        self._users: Counter[Peer] = Counter()
        self._filling = anyio.Lock()
        self._lifetime = lifetime
        self._leases = 0
        self.load = 0

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Peer]:
        # Counted before the first await, so that rollouts which start together spread over the slots.
        self.load += 1
        try:
            peer = await self.fill()
            self._users[peer] += 1
            self._leases += 1
            if self._leases >= self._lifetime:
                self.retire(peer)
            try:
                yield peer
            finally:
                self._users[peer] -= 1
                self._stop_if_idle(peer)
        finally:
            self.load -= 1

    def retire(self, peer: Peer) -> None:
        """It gets no more work, and ends when the work that it has is done."""
        if peer is self._current:
            self._current = None
        self._stop_if_idle(peer)

    async def fill(self) -> Peer:
        async with self._filling:
            if self._current is None or self._current.channel.closed:
                self._current = None
                self._current = await self._start_patiently()
                self._leases = 0
            return self._current

    async def _start_patiently(self) -> Peer:
        """A process can be killed while it starts, as at any other time."""
        for _ in range(START_TRIES - 1):
            with suppress(PlatformError):
                return await self._start()
        return await self._start()

    async def _start(self) -> Peer:
        peer = self._new()
        try:
            await self._tasks.start(peer.run)
            with anyio.fail_after(START_SECONDS):
                await self._configure(peer)
        except (TimeoutError, PeerGone, OSError) as error:
            peer.stop()
            cause = peer.last_output or str(error) or f"no answer in {START_SECONDS} seconds"
            raise PlatformError(f"{peer.name} did not start: {cause}") from None
        except BaseException:
            peer.stop()
            raise
        return peer

    def _stop_if_idle(self, peer: Peer) -> None:
        if peer is not self._current and not self._users[peer]:
            del self._users[peer]
            peer.stop()
