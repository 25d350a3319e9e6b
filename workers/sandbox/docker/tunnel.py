"""The worker's end of the way into a container. `inside.py` is the other."""

import itertools
import math
from contextlib import suppress

import anyio
from anyio.abc import ByteStream, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from readproof.common.rpc import CLOSED
from readproof.workers.sandbox.docker.inside import CONTROL, HEADER

_LARGEST_FRAME = 1 << 16
# Frames that may wait for one slow reader before the whole tunnel does.
_BACKLOG = 256


class Tunnel:
    def __init__(self) -> None:
        self.ready = anyio.Event()
        self._numbers = itertools.count(CONTROL + 1)
        self._connections: dict[int, MemoryObjectSendStream[bytes]] = {}
        # One task does the sending, so that a cancelled connection never leaves half a frame.
        self._outbox, self._to_send = anyio.create_memory_object_stream[bytes](math.inf)

    def order(self, order: bytes) -> None:
        self._post(CONTROL, 0, order)

    async def run(self, container: ByteStream) -> None:
        """Returns when the container's output ends."""
        with self._outbox, self._to_send:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._send_all, container)
                await self._receive_all(BufferedByteReceiveStream(container))
                tasks.cancel_scope.cancel()

    async def carry(self, port: int, client: SocketStream) -> None:
        """Join a connection to a port inside the container."""
        number = next(self._numbers)
        self._connections[number], answers = anyio.create_memory_object_stream[bytes](_BACKLOG)

        async def requests() -> None:
            with suppress(*CLOSED):
                async for data in client:
                    self._post(number, port, data)
            tasks.cancel_scope.cancel()

        try:
            async with client, answers, anyio.create_task_group() as tasks:
                tasks.start_soon(requests)
                with suppress(*CLOSED):
                    while data := await answers.receive():
                        await client.send(data)
                tasks.cancel_scope.cancel()
        finally:
            self._connections.pop(number).close()
            self._post(number, port, b"")

    def _post(self, number: int, port: int, data: bytes) -> None:
        with suppress(*CLOSED):
            self._outbox.send_nowait(HEADER.pack(number, port, len(data)) + data)

    async def _send_all(self, container: ByteStream) -> None:
        with suppress(*CLOSED):
            async for frame in self._to_send:
                await container.send(frame)

    async def _receive_all(self, incoming: BufferedByteReceiveStream) -> None:
        with suppress(anyio.IncompleteRead):
            while True:
                number, _, size = HEADER.unpack(await incoming.receive_exactly(HEADER.size))
                if size > _LARGEST_FRAME:
                    return
                data = await incoming.receive_exactly(size) if size else b""
                if number == CONTROL:
                    self.ready.set()
                elif connection := self._connections.get(number):
                    with suppress(*CLOSED):
                        await connection.send(data)
