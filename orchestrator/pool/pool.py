"""The warm processes behind a run: the workers and the reward worker."""

import itertools
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError, ReadproofError, describe
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.base import Executor, Peer
from readproof.orchestrator.pool.rewards import LateWrite, LateWriteWatcher, RewardClient, settle_for
from readproof.orchestrator.pool.room import DiskRoom
from readproof.orchestrator.pool.slot import ProcessSlot
from readproof.orchestrator.pool.staging import StagingServers, Turn
from readproof.workers.protocol import Finished, RolloutEvent, RolloutRequest
from readproof.workers.sandbox.staging.protocol import KeeperConfig

E = TypeVar("E", bound=RolloutEvent)

# A browser grows with every context that it has had, so it is replaced, with its worker, after this many.
ROLLOUTS_PER_BROWSER = 250
# With the app's own limits, more than all the deadlines that a worker keeps around the agent's time.
GRACE_SECONDS = 300
MOST_ORIGINS_NAMED = 20


class RolloutStream:
    """The events of one rollout, as its worker sends them. The worker waits after each until the next is asked for."""

    def __init__(self, receive: Callable[[object], Awaitable[RolloutEvent]], seconds: float, turn: Turn | None) -> None:
        # Its use of a staging server, if the app is one.
        self.turn = turn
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

    def reply(self, reply: object) -> None:
        """To the last event. The next `receive` sends it."""
        self._reply = reply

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
        self.secrets = executor.config.secrets
        keeper = KeeperConfig(self.app, executor.config.secrets)
        self._staging = StagingServers(keeper, tasks, log) if self.app.staging else None
        self.watcher = LateWriteWatcher(self.app, self.rewards, concurrency, tasks, log)
        # Whether every instance is watched for late writes, and not just a few. Whoever sets it reports them.
        self.watch_all = False
        # The paths of stores that the proxy answered with 404.
        self.refused_paths: set[str] = set()
        self.blocked_origins: set[str] = set()
        self.withheld_traces = 0
        # How many resets have failed, and why the first one did.
        self._failed_resets: tuple[int, str] | None = None
        # Where copies of the instances of failed rollouts are left, if that was asked for, and how many have been.
        self.keep_in: Path | None = None
        self.kept = 0
        self.room = DiskRoom()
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
            *self._app_warnings(),
            *counts,
            *refusals,
            *([blocked] if self.blocked_origins else ()),
            *self.watcher.warnings,
        )

    @property
    def late_writes(self) -> list[LateWrite]:
        return self.watcher.late_writes

    def note_failed_reset(self, cause: str) -> None:
        count, first = self._failed_resets or (0, cause)
        self._failed_resets = (count + 1, first)
        self.log.warning("reset failed", cause=cause)

    def _app_warnings(self) -> Iterator[str]:
        if self._failed_resets:
            count, cause = self._failed_resets
            times = "once" if count == 1 else f"{count:,} times"
            remedy = "it was tried again" if self._staging else "a fresh instance was started instead"
            yield f"app.reset did not work {times}, so {remedy}. The first time, {cause}"
        for cause in self._staging.not_reset.values() if self._staging else ():
            yield f"what the last rollout wrote may still be there: {cause}"
        if self.kept:
            yield f"the instances of rollouts that failed are kept in {self.keep_in}: {self.kept}"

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
        async with (
            self._staging.turn() if self._staging else nullcontext() as turn,
            self._assign(replace(request, server=turn.server) if turn else request, turn) as stream,
        ):
            yield stream

    @asynccontextmanager
    async def _assign(self, request: RolloutRequest, turn: Turn | None) -> AsyncIterator[RolloutStream]:
        slot = min(self._slots, key=lambda slot: slot.load)
        settling = self.app.settle_seconds + self.app.settle_limit
        starting = (7 if self.app.reset or self.app.compose else 3) * self.app.start_seconds
        seconds = request.limits.max_seconds + GRACE_SECONDS + starting + settling
        async with slot.lease() as worker, worker.channel.stream(request, RolloutEvent) as receive:
            self.rewards.workers[request.number] = worker.channel
            stream = RolloutStream(receive, seconds, turn)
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
