"""A place that is always filled: when its process dies or is retired, the next user gets a new one."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from readproof.common.errors import PlatformError
from readproof.common.rpc import PeerGone
from readproof.orchestrator.pool.executors.process import Peer

START_SECONDS = 90
START_TRIES = 3


class WorkerSlot:
    """A process is retired after `lifetime` leases, so that whatever it leaks cannot add up over a night."""

    def __init__(
        self,
        new: Callable[[], Peer],
        greet: Callable[[Peer], Awaitable[None]],
        tasks: TaskGroup,
        lifetime: float = math.inf,
    ) -> None:
        self._new = new
        self._greet = greet
        self._tasks = tasks
        self._current: Peer | None = None
        self._users: Counter[Peer] = Counter()
        self._filling = anyio.Lock()
        self._lifetime = lifetime
        self._leases = 0
        self.load = 0

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Peer]:
        # Counted before the first await, so that rollouts which start together spread over the seats.
        self.load += 1
        try:
            child = await self.fill()
            self._users[child] += 1
            self._leases += 1
            if self._leases >= self._lifetime:
                self.retire(child)
            try:
                yield child
            finally:
                self._users[child] -= 1
                self._stop_if_idle(child)
        finally:
            self.load -= 1

    def retire(self, child: Peer) -> None:
        """It gets no more work, and ends when the work that it has is done."""
        if child is self._current:
            self._current = None
        self._stop_if_idle(child)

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
        child = self._new()
        try:
            await self._tasks.start(child.live)
            with anyio.fail_after(START_SECONDS):
                await self._greet(child)
        except (TimeoutError, PeerGone, OSError) as error:
            child.stop()
            cause = child.last_words or str(error) or f"no answer in {START_SECONDS} seconds"
            raise PlatformError(f"{child.name} did not start: {cause}") from None
        except BaseException:
            child.stop()
            raise
        child.note_descendants()
        return child

    def _stop_if_idle(self, child: Peer) -> None:
        if child is not self._current and not self._users[child]:
            del self._users[child]
            child.stop()
