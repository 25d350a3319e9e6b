"""A worker on another machine, which looks to the fleet like a child of ours."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskStatus, UNIXSocketStream
from ray.exceptions import RayError
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError, describe, last_line
from readproof.common.rpc import CLOSED, Channel
from readproof.orchestrator.pool.executors.ray.protocol import Call, FromNodeProxy, Logged, Response
from readproof.workers.protocol import Tell

LEAVE_SECONDS = 30


@dataclass(eq=False)
class Place:
    """An actor that is ready, on the node of that name."""

    actor: Any
    node: str
    workers: int = 0


class RemoteWorker:
    name = "a worker"

    def __init__(
        self,
        find_place: Callable[[], Awaitable[Place]],
        tell: Tell,
        call: Callable[[Call], Awaitable[Response]],
        leaks: dict[str, None],
        log: FilteringBoundLogger,
    ) -> None:
        self._find_place = find_place
        self._tell = tell
        self._call = call
        self._leaks = leaks
        self._log = log
        self._ours, self._theirs = socket.socketpair()
        self._life = anyio.CancelScope()
        self.channel = Channel(self._ours, self.name, FromNodeProxy, self._handle)
        self.last_words = ""

    async def live(self, *, task_status: TaskStatus[None]) -> None:
        with self._ours, self._theirs:
            place = await self._find_place()
            place.workers += 1
            try:
                await self._live_at(place, task_status)
            finally:
                place.workers -= 1

    def stop(self) -> None:
        self._life.cancel()

    def note_descendants(self) -> None:
        """Its outpost does."""

    async def _live_at(self, place: Place, task_status: TaskStatus[None]) -> None:
        self._log, actor = self._log.bind(node=place.node), place.actor
        try:
            line = await actor.open.remote()
        except RayError as error:
            raise PlatformError(f"a worker did not start on {place.node}: {describe(error)}") from None
        attending = actor.attend.remote(line)
        try:
            with self._life:
                async with await UNIXSocketStream.from_socket(self._theirs) as ours, anyio.create_task_group() as tasks:
                    tasks.start_soon(self._send_all, ours, actor, line)
                    tasks.start_soon(self._receive_all, ours, actor, line)
                    task_status.started()
                    await self.channel.serve()
                    self.stop()
        finally:
            with anyio.move_on_after(LEAVE_SECONDS, shield=True), suppress(RayError):
                await actor.close.remote(line)
                self._leaks |= dict.fromkeys(f"on {place.node}, {leak}" for leak in await attending)

    async def _send_all(self, ours: UNIXSocketStream, actor: Any, line: int) -> None:
        # One call at a time, since an actor's calls may overtake each other.
        with suppress(RayError, *CLOSED):
            while True:
                await actor.send.remote(line, await ours.receive(1 << 20))
        self.stop()

    async def _receive_all(self, ours: UNIXSocketStream, actor: Any, line: int) -> None:
        with suppress(RayError, *CLOSED):
            while data := await actor.receive.remote(line):
                await ours.send(data)
        # Not `stop`, so that the channel still reads what has come.
        with suppress(*CLOSED):
            await ours.send_eof()

    async def _handle(self, message: FromNodeProxy) -> Response | None:
        match message:
            case Call():
                return await self._call(message)
            case Logged(level, entry):
                (self._log.info if level == "info" else self._log.warning)(**entry)
                self.last_words = last_line(entry.get("text", "")) or self.last_words
            case _:
                await self._tell(message)
        return None
