"""The warm processes behind a run: the workers and the reward worker."""

import itertools
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError, ReadproofError, describe
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.base import Executor, Peer
from readproof.orchestrator.pool.rewards import LateWrite, LateWriteWatcher, RewardClient, settle_for
from readproof.orchestrator.pool.slot import ProcessSlot
from readproof.workers.protocol import Finished, RolloutEvent, RolloutRequest

E = TypeVar("E", bound=RolloutEvent)

# A browser grows with every context that it has had, so it is replaced, with its worker, after this many.
ROLLOUTS_PER_BROWSER = 250
# With the app's own limits, more than all the deadlines that a worker keeps around the agent's time.
GRACE_SECONDS = 300
MOST_ORIGINS_NAMED = 20


class RolloutStream:
    """The events of one rollout, as its worker sends them. The worker waits after each until the next is asked for."""

    def __init__(self, receive: Callable[[object], Awaitable[RolloutEvent]], seconds: float) -> None:
        self._receive = receive
        self._deadline = anyio.current_time() + seconds
        self._reply: object = None
        # How the worker's part ended, once it has.
        self.finished: Finished | None = None

    async def receive(self, expected: type[E] | tuple[type[E], ...]) -> E:
        """Raises if the worker fails, dies or takes too long."""
        try:
            event, reply, self._reply = None, self._reply, None
            with anyio.CancelScope(deadline=self._deadline):
                event = await self._receive(reply)
            if not isinstance(event, expected):
                raise PlatformError("the worker did not finish the rollout in time")
        except ReadproofError as error:
            self.finished = Finished(fault=describe(error))
            raise
        if isinstance(event, Finished):
            self.finished = event
        return event

    async def reply_with(self, reply: Awaitable[object]) -> None:
        """Wait for the reply to the last event, which is not the worker's time. The next `receive` sends it."""
        started = anyio.current_time()
        self._reply = await reply
        self._deadline += anyio.current_time() - started

    async def finish(self) -> None:
        """Have the worker remove the instance. A failure after the verdict never changes it."""
        with suppress(ReadproofError):
            await self.receive(Finished)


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
        self.app = executor.config.app
        self.watcher = LateWriteWatcher(self.app, self.rewards, concurrency, tasks, log)
        # Whether every instance is watched for late writes, and not just a few. Whoever sets it reports them.
        self.watch_all = False
        # The paths of stores that the proxy answered with 404.
        self.refused_paths: set[str] = set()
        self.blocked_origins: set[str] = set()
        self.withheld_traces = 0
        self.concurrency = concurrency
        # Shared, since a search has several runs going at once.
        self.capacity = anyio.Semaphore(concurrency)
        self.log = log
        log.info("pool planned", workers=workers, concurrency=concurrency)

    @property
    def warnings(self) -> tuple[str, ...]:
        notes = [*self.gateway.notes.items()] if self.gateway else []
        notes.append(("traces that were not saved, since a password was typed in them", self.withheld_traces))
        origins = json.dumps(sorted(self.blocked_origins)[:MOST_ORIGINS_NAMED])
        blocked = f"pages asked for other origins, which were blocked. To allow them, add to [app]: allow = {origins}"
        refusals = (
            f"a request for {path} was answered with 404, because that path is a store. If the app itself uses it, add "
            "public = true to its [[store]]; if not, add public = false"
            for path in sorted(self.refused_paths)
        )
        counts = (f"{note}: {count}" for note, count in notes if count)
        return (
            *self._executor.leaks,
            *counts,
            *refusals,
            *([blocked] if self.blocked_origins else ()),
            *self.watcher.warnings,
        )

    @property
    def late_writes(self) -> list[LateWrite]:
        return self.watcher.late_writes

    def settle_advice(self) -> int | None:
        """The seconds to write as `settle`, if a write came late."""
        return settle_for(self.late_writes)

    async def finish_watching(self) -> None:
        await self.watcher.finish()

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
        settling = self.app.settle_seconds + self.app.settle_limit
        seconds = request.limits.max_seconds + GRACE_SECONDS + 3 * self.app.start_seconds + settling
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
