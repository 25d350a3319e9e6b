"""The orchestrator's end of the reward worker."""

import os
from contextlib import suppress
from types import NoneType
from typing import TypeVar

from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError
from readproof.common.rpc import Handler, PeerGone
from readproof.orchestrator.pool.executors.process import Peer, Role, RpcProcess
from readproof.orchestrator.pool.slot import WorkerSlot
from readproof.scorer.receipts.keys import default_home
from readproof.scorer.reward import protocol

T = TypeVar("T")

_TRIES = 3


class RewardWorker:
    """`fetch` answers its requests for copies on other machines."""

    def __init__(
        self,
        secrets: dict[str, str],
        tasks: TaskGroup,
        log: FilteringBoundLogger,
        fetch: Handler | None = None,
    ) -> None:
        self._start = protocol.Start(str(default_home()), os.urandom(32), secrets)
        self._credential_digest = ""
        role = Role("the reward worker", "readproof.scorer.reward", protocol.Fetch, fetch or _asks_nothing)
        self._seat = WorkerSlot(lambda: RpcProcess(role, log), self._greet, tasks)

    async def credential_digest(self) -> str:
        await self._seat.fill()
        return self._credential_digest

    async def tell(self, request: protocol.Request) -> None:
        await self.ask(request, NoneType)

    async def ask(self, request: protocol.Request, reply: type[T]) -> T:
        """Every request is safe to repeat: an attempt that has its verdict is answered with that one."""
        for _ in range(_TRIES - 1):
            with suppress(PeerGone):
                return await (await self._seat.fill()).channel.ask(request, reply)
        return await (await self._seat.fill()).channel.ask(request, reply)

    async def _greet(self, child: Peer) -> None:
        started = await child.channel.ask(self._start, protocol.Started)
        self._credential_digest = started.credential_digest


async def _asks_nothing(request: protocol.Fetch) -> None:
    raise PlatformError("there is no copy on another machine")
