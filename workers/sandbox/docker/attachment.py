"""A container's standard input and output, on the connection that the engine hands over."""

from collections.abc import Callable
from contextlib import suppress

import anyio
import httpcore
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

_STDERR = 2


class _Hijacked(ByteStream):
    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self._stream = stream

    async def receive(self, max_bytes: int = 65536) -> bytes:
        with suppress(httpcore.NetworkError):
            if data := await self._stream.read(max_bytes):
                return data
        raise anyio.EndOfStream

    async def send(self, item: bytes) -> None:
        try:
            await self._stream.write(item)
        except httpcore.NetworkError:
            raise anyio.BrokenResourceError from None

    async def aclose(self) -> None:
        await self._stream.aclose()

    send_eof = aclose


class Attachment(ByteStream):
    """The engine sends both outputs on one stream, each piece behind its stream's number and its size."""

    def __init__(self, connection: httpcore.AsyncNetworkStream, on_stderr: Callable[[bytes], None]) -> None:
        self._raw = _Hijacked(connection)
        self._incoming = BufferedByteReceiveStream(self._raw)
        self._on_stderr = on_stderr

    async def receive(self, max_bytes: int = 65536) -> bytes:
        with suppress(anyio.IncompleteRead):
            while True:
                header = await self._incoming.receive_exactly(8)
                data = await self._incoming.receive_exactly(int.from_bytes(header[4:]))
                if header[0] != _STDERR:
                    return data
                self._on_stderr(data)
        raise anyio.EndOfStream

    async def send(self, item: bytes) -> None:
        await self._raw.send(item)

    async def aclose(self) -> None:
        await self._raw.aclose()

    send_eof = aclose
