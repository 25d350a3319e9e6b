"""The Ray actor, which holds a CPU on a node."""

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
    """The actor that runs node proxies and carries their bytes. Its methods are called through Ray, side by side."""

    _executor: LocalExecutor

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._connections: dict[int, tuple[UNIXSocketStream, socket.socket]] = {}

    async def prepare(self, encoded: bytes) -> tuple[str, str | None]:
        """The node's name, and why it cannot serve this run, if it cannot."""
        spec = msgpack.decode(encoded, type=NodeSpec)
        try:
            if code_digest() != spec.code:
                raise InputError("it has another version of readproof; install the same on every node")
            for path, digest in file_digests(map(Path, spec.files)).items():
                if digest != spec.files[path]:
                    raise InputError(f"its {path} {'differs' if digest else 'is missing'}; every node needs a copy")
            self._executor = await LocalExecutor.prepare(spec.config)
        except (ReadproofError, OSError) as error:
            return socket.gethostname(), str(error)
        return socket.gethostname(), None

    async def watch(self) -> None:
        """Never returns, so that Ray tells the caller when this actor is lost."""
        await anyio.sleep_forever()

    async def open(self) -> int:
        ours, theirs = socket.socketpair()
        self._connections[number := next(self._numbers)] = (await UNIXSocketStream.from_socket(ours), theirs)
        return number

    async def serve(self, number: int) -> list[str]:
        """Returns, with what could not be removed, once the connection is closed and its worker is gone."""
        await NodeProxy(self._executor).serve(self._connections[number][1])
        return list(self._executor.leaks)

    async def send(self, number: int, data: bytes) -> None:
        with suppress(KeyError, *CLOSED):
            await self._connections[number][0].send(data)

    async def receive(self, number: int) -> bytes:
        with suppress(KeyError, *CLOSED):
            return await self._connections[number][0].receive(1 << 20)
        return b""

    async def close(self, number: int) -> None:
        await self._connections.pop(number)[0].aclose()
