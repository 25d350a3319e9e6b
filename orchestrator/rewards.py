"""The orchestrator's end of the reward worker."""

from pathlib import Path

from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.orchestrator.child import Child, Role
from readproof.orchestrator.seat import Seat
from readproof.scorer.channel import PeerGone
from readproof.scorer.journal.verdict import Verdict
from readproof.scorer.reward import protocol

_TRIES = 3


class RewardWorker:
    def __init__(self, home: Path, tasks: TaskGroup, log: FilteringBoundLogger) -> None:
        self._home = home
        self._credential_digest = ""
        role = Role("the reward worker", "readproof.scorer.reward", None, _asks_nothing)
        self._seat = Seat(role, self._greet, tasks, log)

    async def credential_digest(self) -> str:
        await self._seat.fill()
        return self._credential_digest

    async def tell(self, request: protocol.Request) -> None:
        await (await self._seat.fill()).channel.tell(request)

    async def register(self, request: protocol.Register) -> list[str]:
        return await (await self._seat.fill()).channel.ask(request, list[str])

    async def conclude(self, request: protocol.Conclude) -> Verdict:
        """Safe to ask again: an attempt that has its verdict is answered with that one."""
        for _ in range(_TRIES - 1):
            try:
                return await (await self._seat.fill()).channel.ask(request, Verdict)
            except PeerGone:
                continue
        return await (await self._seat.fill()).channel.ask(request, Verdict)

    async def _greet(self, child: Child) -> None:
        started = await child.channel.ask(protocol.Start(str(self._home)), protocol.Started)
        self._credential_digest = started.credential_digest


async def _asks_nothing(request: None) -> None:
    pass
