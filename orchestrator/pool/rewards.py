"""The orchestrator's end of the reward worker: its client, and the watch for late writes that is kept through it."""

import logging
import math
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from types import NoneType
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError, ReadproofError, describe
from readproof.common.rpc import PeerGone, RpcChannel, Send
from readproof.journal.folder import RunFolder
from readproof.journal.late_write import save_late_write
from readproof.orchestrator.pool.executors.base import Peer, RpcProcess
from readproof.orchestrator.pool.slot import ProcessSlot
from readproof.scorer.receipts.keys import default_home
from readproof.scorer.reward.protocol import Activity, AwaitQuiet, LoadKey, ReadRemoteStore, RewardRequest, RolloutRef
from readproof.scorer.stores.kinds import Readable
from readproof.workers.sandbox.app import AppSpec

T = TypeVar("T")

_TRIES = 3
# For it to finish the line that it is writing.
EXIT_SECONDS = 5

WATCH_SECONDS = 4
# A store that still changes after this long is taken to be changing by itself.
WATCH_LIMIT_SECONDS = 10
# The first rollouts are watched, so that a long run never waits: this many, and then only those of a new task.
FIRST_ROLLOUTS = 3
MOST_ROLLOUTS = 8


class RewardClient:
    """The client of the reward worker (`scorer/reward/__main__.py`), which starts that process again if it dies."""

    def __init__(self, secrets: dict[str, str], tasks: TaskGroup, log: FilteringBoundLogger) -> None:
        self._load_key = LoadKey(str(default_home()), os.urandom(32), secrets)
        self._credential_digest = ""
        # The worker of each rollout in flight, through which a store on another machine is read.
        self.workers: dict[int, RpcChannel] = {}
        new = partial(
            RpcProcess,
            "the reward worker",
            "readproof.scorer.reward",
            log,
            accepts=ReadRemoteStore,
            handler=self._read_remote,
            grace_seconds=EXIT_SECONDS,
        )
        self._slot = ProcessSlot(new, self._configure, tasks)

    async def credential_digest(self) -> str:
        await self._slot.fill()
        return self._credential_digest

    async def tell(self, request: RewardRequest) -> None:
        await self.ask(request, NoneType)

    async def ask(self, request: RewardRequest, reply: type[T]) -> T:
        for _ in range(_TRIES - 1):
            with suppress(PeerGone):
                return await (await self._slot.fill()).channel.ask(request, reply)
        return await (await self._slot.fill()).channel.ask(request, reply)

    async def _configure(self, process: Peer) -> None:
        self._credential_digest = await process.channel.ask(self._load_key, str)

    async def _read_remote(self, request: ReadRemoteStore, send: Send) -> bytes:
        if request.rollout not in self.workers:
            raise PlatformError("the store could not be read: its worker has ended")
        return await self.workers[request.rollout].ask(request, bytes)


class LateWrite(Struct, frozen=True):
    """The last change to a store after its verdict, which was seen `seconds` after the agent had ended.

    `settled` is False if the store never stopped changing, which no wait can cure.
    """

    case_id: str
    seconds: float
    found: str
    settled: bool = True


def settle_for(late_writes: Sequence[LateWrite]) -> int | None:
    """With room to spare, since a busy machine is slower."""
    return max((math.ceil(1.5 * write.seconds + 0.5) for write in late_writes if write.settled), default=None)


class LateWriteWatcher:
    """The keeper of the graded instances that a pool watches. They take no place among the rollouts in flight."""

    def __init__(
        self, app: AppSpec, rewards: RewardClient, concurrency: int, tasks: TaskGroup, log: FilteringBoundLogger
    ) -> None:
        self._settle = app.settle
        self._rewards = rewards
        self._tasks = tasks
        self._log = log
        # Each holds a running app's memory.
        self._room = anyio.Semaphore(concurrency if app.compose else max(MOST_ROLLOUTS, 2 * concurrency))
        self._watches: set[anyio.Event] = set()
        self._sampled_tasks: list[str] = []
        self._to_warn_of: list[LateWrite] = []
        self._finishing = False
        self.late_writes: list[LateWrite] = []

    async def offer(
        self, rollout: RolloutRef, stores: tuple[Readable, ...], ended: float, instance: AsyncExitStack, *, always: bool
    ) -> None:
        """If the rollout is one to watch, take over what is on `instance`, and close that later.

        `ended` is when its agent ended, by anyio's clock. What is watched `always` is left out of the warnings.
        """
        if self._settle == 0 or not (always or self._sample(rollout.case.task)):
            return
        await self._room.acquire()
        self._watches.add(done := anyio.Event())
        request = AwaitQuiet(rollout, stores, WATCH_SECONDS, WATCH_LIMIT_SECONDS)
        self._tasks.start_soon(self._watch, request, ended, instance.pop_all(), done, not always)

    async def finish(self) -> None:
        self._finishing = True
        while self._watches:
            await next(iter(self._watches)).wait()
        self._finishing = False

    @property
    def warnings(self) -> tuple[str, ...]:
        if not self._to_warn_of:
            return ()
        latest = max(self._to_warn_of, key=lambda write: (write.settled, write.seconds))
        if seconds := settle_for(self._to_warn_of):
            advice = f"Add this line under [app], and start a new run: settle = {seconds}"
        else:
            advice = "It never stopped changing. Declare what the app does by itself under [noise], and audit it."
        return (
            "THESE VERDICTS MAY BE WRONG: the app wrote to its store after the store was read, in "
            f"{len(self._to_warn_of)} of the {len(self._sampled_tasks)} rollouts that were watched. "
            f"In {latest.case_id}, this was seen {latest.seconds:.1f} seconds after the agent ended: {latest.found}. "
            f"{advice}",
        )

    def _sample(self, task: str) -> bool:
        most = FIRST_ROLLOUTS if task in self._sampled_tasks else MOST_ROLLOUTS
        if chosen := self._settle is None and len(self._sampled_tasks) < most:
            self._sampled_tasks.append(task)
        return chosen

    async def _watch(
        self, request: AwaitQuiet, ended: float, instance: AsyncExitStack, done: anyio.Event, warn: bool
    ) -> None:
        case_id, waited = request.rollout.case.case_id, anyio.current_time() - ended
        try:
            async with instance:
                activity = await self._rewards.ask(request, Activity)
                if activity.found:
                    self._note(LateWrite(case_id, waited + activity.seconds, activity.found, activity.settled), warn)
                    if warn:
                        save_late_write(RunFolder(Path(request.rollout.run)), self.warnings[0])
        except (ReadproofError, OSError) as error:
            self._log.warning("not watched", case=case_id, cause=describe(error))
        finally:
            self._room.release()
            self._watches.remove(done)
            done.set()

    def _note(self, write: LateWrite, warn: bool) -> None:
        self._log.warning("late write", case=write.case_id, seconds=round(write.seconds, 1), found=write.found)
        self.late_writes.append(write)
        if warn:
            self._to_warn_of.append(write)
            # A night's work should not have to end before its owner hears of it.
            if len(self._to_warn_of) == 1 and not self._finishing:
                logging.getLogger("readproof").warning(self.warnings[0])
