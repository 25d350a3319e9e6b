"""The orchestrator's end of the reward worker."""

import os
from contextlib import suppress
from functools import partial
from types import NoneType
from typing import TypeVar

from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError
from readproof.common.rpc import PeerGone, RpcChannel, Send
from readproof.orchestrator.pool.executors.base import Peer, RpcProcess
from readproof.orchestrator.pool.slot import ProcessSlot
from readproof.scorer.receipts.keys import default_home
from readproof.scorer.reward.protocol import LoadKey, ReadRemoteStore, RewardRequest

T = TypeVar("T")

_TRIES = 3
# For it to finish the line that it is writing.
EXIT_SECONDS = 5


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
