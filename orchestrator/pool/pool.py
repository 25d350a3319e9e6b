"""The warm processes behind a run: the workers and the reward worker."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError, ReadproofError, describe
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.base import Executor, Peer
from readproof.orchestrator.pool.rewards import RewardClient
from readproof.orchestrator.pool.slot import ProcessSlot
from readproof.workers.protocol import Finished, RolloutEvent, RolloutRequest

E = TypeVar("E", bound=RolloutEvent)

# A browser grows with every context that it has had, so it is replaced, with its worker, after this many.
ROLLOUTS_PER_BROWSER = 250
# With the app's own limits, more than all the deadlines that a worker keeps around the agent's time.
GRACE_SECONDS = 300


class RolloutStream:
    """The events of one rollout, as its worker sends them. The worker waits after each until the next is asked for."""

    def __init__(self, receive: Callable[[], Awaitable[RolloutEvent]], seconds: float) -> None:
        self._receive = receive
        self._deadline = anyio.current_time() + seconds
        # How the worker's part ended, once it has.
        self.finished: Finished | None = None

    async def receive(self, expected: type[E] | tuple[type[E], ...]) -> E:
        """Raises if the worker fails, dies or takes too long."""
        try:
            event = None
            with anyio.CancelScope(deadline=self._deadline):
                event = await self._receive()
            if not isinstance(event, expected):
                raise PlatformError("the worker did not finish the rollout in time")
        except ReadproofError as error:
            self.finished = Finished(fault=describe(error))
            raise
        if isinstance(event, Finished):
            self.finished = event
        return event


class WorkerPool:
    """The workers of a run or a search, with the reward worker and the gateway that their rollouts share."""

    def __init__(
        self,
        executor: Executor,
        workers: int,
        concurrency: int,
        gateway: Gateway | None,
        tasks: TaskGroup,
        log: FilteringBoundLogger,
    ) -> None:
        self._executor = executor
        new_worker = partial(executor.new_worker, log)
        self._slots = [ProcessSlot(new_worker, self._configure, tasks, ROLLOUTS_PER_BROWSER) for _ in range(workers)]
        self.rollout_numbers = itertools.count()
        self.gateway = gateway
        self.rewards = RewardClient(executor.config.secrets, tasks, log)
        self.concurrency = concurrency
        # Shared, since a search has several runs going at once.
        self.capacity = anyio.Semaphore(concurrency)
        self.log = log
        log.info("pool planned", workers=workers, concurrency=concurrency)

    @property
    def warnings(self) -> tuple[str, ...]:
        notes = self.gateway.notes.items() if self.gateway else ()
        return (*self._executor.leaks, *(f"{note}: {count}" for note, count in notes if count))

    async def warm_up(self) -> None:
        async with task_group() as tasks:
            for slot in self._slots:
                tasks.start_soon(slot.fill)
            tasks.start_soon(self.rewards.credential_digest)
            tasks.start_soon(self._executor.sweep, self.log)

    @asynccontextmanager
    async def assign(self, request: RolloutRequest) -> AsyncIterator[RolloutStream]:
        """Give a rollout to the least busy worker (`workers/__main__.py`), which is replaced if it fails."""
        slot = min(self._slots, key=lambda slot: slot.load)
        seconds = request.limits.max_seconds + GRACE_SECONDS + 3 * self._executor.config.app.start_seconds
        async with slot.lease() as worker, worker.channel.stream(request, RolloutEvent) as receive:
            self.rewards.workers[request.number] = worker.channel
            stream = RolloutStream(receive, seconds)
            try:
                yield stream
            finally:
                del self.rewards.workers[request.number]
                finished = stream.finished or Finished()
                if finished.leak:
                    self._executor.leaks[finished.leak] = None
                    self.log.warning("leak", cause=finished.leak)
                if finished.fault:
                    self.log.warning("worker retired", cause=finished.fault)
                    slot.retire(worker)

    async def _configure(self, worker: Peer) -> None:
        await worker.channel.tell(self._executor.config)
