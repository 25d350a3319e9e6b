"""A worker on another machine, which the pool uses like one on this machine."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskStatus, UNIXSocketStream
from ray.exceptions import RayError
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError, describe, last_lines
from readproof.common.rpc import CLOSED, RpcChannel, Send
from readproof.orchestrator.pool.executors.ray.protocol import FromNodeProxy, GatewayCall, GatewayReply

LEAVE_SECONDS = 30


@dataclass(eq=False)
class ReadyActor:
    """A handle on a Ray actor that can take workers, with its node's name and how many it has."""

    actor: Any
    node: str
    workers: int = 0


class RemoteWorker:
    """The orchestrator's end of a worker on a Ray node."""

    name = "a worker"

    def __init__(
        self,
        find_actor: Callable[[], Awaitable[ReadyActor]],
        call: Callable[[GatewayCall], Awaitable[GatewayReply]],
        leaks: dict[str, None],
        log: FilteringBoundLogger,
    ) -> None:
        self._find_actor = find_actor
        self._call = call
        self._leaks = leaks
        self._log = log
        self._ours, self._theirs = socket.socketpair()
        self._life = anyio.CancelScope()
        self.channel = RpcChannel(self.name, FromNodeProxy, self._handle)
        self.last_output = ""

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        with self._ours, self._theirs:
            ready = await self._find_actor()
            ready.workers += 1
            try:
                await self._run_at(ready, task_status)
            finally:
                ready.workers -= 1

    def stop(self) -> None:
        self._life.cancel()

    async def _run_at(self, ready: ReadyActor, task_status: TaskStatus[None]) -> None:
        self._log, actor = self._log.bind(node=ready.node), ready.actor
        try:
            line = await actor.open.remote()
        except RayError as error:
            raise PlatformError(f"a worker did not start on {ready.node}: {describe(error)}") from None
        serving = actor.serve.remote(line)
        try:
            with self._life:
                async with await UNIXSocketStream.from_socket(self._theirs) as ours, anyio.create_task_group() as tasks:
                    tasks.start_soon(self._send_all, ours, actor, line)
                    tasks.start_soon(self._receive_all, ours, actor, line)
                    task_status.started()
                    await self.channel.serve(self._ours)
                    self.stop()
        finally:
            with anyio.move_on_after(LEAVE_SECONDS, shield=True), suppress(RayError):
                await actor.close.remote(line)
                self._leaks |= dict.fromkeys(f"on {ready.node}, {leak}" for leak in await serving)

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

    async def _handle(self, message: FromNodeProxy, send: Send) -> GatewayReply | None:
        if isinstance(message, GatewayCall):
            return await self._call(message)
        (self._log.info if message.level == "info" else self._log.warning)(**message.entry)
        self.last_output = last_lines(message.entry.get("text", "")) or self.last_output
        return None
