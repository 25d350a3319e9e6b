"""The Ray actor. It holds a place on a node, and carries the bytes of each outpost there."""

import itertools
import socket
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import UNIXSocketStream
from msgspec import msgpack

from readproof.common.errors import InputError, ReadproofError
from readproof.common.rpc import CLOSED
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.executors.ray.node_proxy import NodeProxy
from readproof.orchestrator.pool.executors.ray.protocol import NodeSpec, code_digest, file_digests


class WorkerActor:
    """Its methods are called through Ray, and run side by side."""

    _machine: LocalExecutor

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._lines: dict[int, tuple[UNIXSocketStream, socket.socket]] = {}

    async def prepare(self, encoded: bytes) -> tuple[str, str | None]:
        """The node's name, and why it cannot serve this run, if it cannot."""
        posting = msgpack.decode(encoded, type=NodeSpec)
        try:
            if code_digest() != posting.code:
                raise InputError("it has another version of readproof; install the same on every node")
            for path, digest in file_digests(map(Path, posting.files)).items():
                if digest != posting.files[path]:
                    raise InputError(f"its {path} {'differs' if digest else 'is missing'}; every node needs a copy")
            self._machine = await LocalExecutor.prepare(posting.needs)
        except (ReadproofError, OSError) as error:
            return socket.gethostname(), str(error)
        return socket.gethostname(), None

    async def stand(self) -> None:
        """Never returns, so that Ray tells the caller when this actor is lost."""
        await anyio.sleep_forever()

    async def open(self) -> int:
        ours, theirs = socket.socketpair()
        self._lines[number := next(self._numbers)] = (await UNIXSocketStream.from_socket(ours), theirs)
        return number

    async def attend(self, number: int) -> list[str]:
        """Returns, with what could not be removed, once the line is closed and its worker is gone."""
        await NodeProxy(self._machine, self._lines[number][1]).serve()
        return list(self._machine.leaks)

    async def send(self, number: int, data: bytes) -> None:
        with suppress(KeyError, *CLOSED):
            await self._lines[number][0].send(data)

    async def receive(self, number: int) -> bytes:
        with suppress(KeyError, *CLOSED):
            return await self._lines[number][0].receive(1 << 20)
        return b""

    async def close(self, number: int) -> None:
        await self._lines.pop(number)[0].aclose()
