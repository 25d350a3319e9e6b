"""The worker's end of the way into a container. `inside.py` is the other."""

import itertools
from contextlib import suppress

import anyio
from anyio.abc import SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from readproof.common.rpc import CLOSED, Channel
from readproof.workers.sandbox.docker.inside import CONTROL, HEADER

_LARGEST_FRAME = 1 << 16
# Frames that may wait for one slow reader before the whole tunnel does.
_BACKLOG = 256


class Tunnel(Channel):
    """A channel that carries TCP connections over a container's standard input and output."""

    def __init__(self) -> None:
        super().__init__()
        self.ready = anyio.Event()
        self._numbers = itertools.count(CONTROL + 1)
        self._connections: dict[int, MemoryObjectSendStream[bytes]] = {}

    def send_command(self, command: bytes) -> None:
        self._post_frame(CONTROL, 0, command)

    async def carry(self, port: int, client: SocketStream) -> None:
        """Join a connection to a port inside the container."""
        number = next(self._numbers)
        self._connections[number], answers = anyio.create_memory_object_stream[bytes](_BACKLOG)

        async def requests() -> None:
            opened = False
            with suppress(*CLOSED):
                async for data in client:
                    opened = True
                    self._post_frame(number, port, data)
            # A client that has said all may still be listening, so it is the app that ends the connection.
            self._post_frame(number, port, b"")
            if not opened:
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
            self._post_frame(number, port, b"")

    def _post_frame(self, number: int, port: int, data: bytes) -> None:
        self._post(HEADER.pack(number, port, len(data)) + data)

    async def _receive(self, incoming: BufferedByteReceiveStream, tasks: TaskGroup) -> None:
        number, _, size = HEADER.unpack(await incoming.receive_exactly(HEADER.size))
        if size > _LARGEST_FRAME:
            raise anyio.BrokenResourceError
        data = await incoming.receive_exactly(size) if size else b""
        if number == CONTROL:
            self.ready.set()
        elif connection := self._connections.get(number):
            with suppress(*CLOSED):
                await connection.send(data)
