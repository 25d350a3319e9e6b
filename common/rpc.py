"""Requests and replies between two of our processes, in both directions, over one socket."""

import itertools
import math
import os
import socket
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, TypeVar

import anyio
from anyio.abc import UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from msgspec import Raw, Struct, msgpack

from readproof.common.errors import InputError, PlatformError, ReadproofError, describe, innermost

CLOSED = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

T = TypeVar("T")
Handler = Callable[[Any], Awaitable[object]]

_HUNG_UP = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)


class _Frame(Struct, frozen=True, array_like=True):
    number: int
    kind: Literal["ask", "ping", "answer", "bad input", "failed"]
    body: Raw


class _Waiter:
    def __init__(self) -> None:
        self.answered = anyio.Event()
        self.frame: _Frame | None = None


class PeerGone(PlatformError):
    """The other process ended before it answered."""


class Channel:
    """`accepts` is the union of tagged structs that `handler` answers; `peer` names the other side."""

    def __init__(self, connection: socket.socket, peer: str, accepts: Any, handler: Handler) -> None:
        self._connection = connection
        self._peer = peer
        self._requests = msgpack.Decoder(accepts)
        self._handler = handler
        self._numbers = itertools.count()
        self._waiters: dict[int, _Waiter] = {}
        # One task does the sending, so that a cancelled caller never leaves half a frame.
        self._outbox, self._to_send = anyio.create_memory_object_stream[bytes](math.inf)
        self.closed = False

    @classmethod
    def to_parent(cls, accepts: Any, handler: Handler) -> "Channel":
        """The child's end, which arrives as standard input."""
        connection = socket.socket(fileno=os.dup(0))
        # Grandchildren must not inherit it, or the parent would not notice this process dying.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return cls(connection, "the orchestrator", accepts, handler)

    async def serve(self) -> None:
        """Carry messages until the other side hangs up. Requests still being answered are then cancelled."""
        try:
            stream = await UNIXSocketStream.from_socket(self._connection)
            async with stream, anyio.create_task_group() as tasks:
                tasks.start_soon(self._send_all, stream)
                incoming = BufferedByteReceiveStream(stream)
                with suppress(*_HUNG_UP):
                    while True:
                        size = int.from_bytes(await incoming.receive_exactly(4))
                        frame = msgpack.decode(await incoming.receive_exactly(size), type=_Frame)
                        if frame.kind in ("ask", "ping"):
                            tasks.start_soon(self._answer, frame)
                        elif waiter := self._waiters.get(frame.number):
                            waiter.frame = frame
                            waiter.answered.set()
                tasks.cancel_scope.cancel()
        finally:
            self.closed = True
            self._connection.close()
            self._outbox.close()
            self._to_send.close()
            for waiter in self._waiters.values():
                waiter.answered.set()

    async def ask(self, request: Struct, reply: type[T]) -> T:
        return msgpack.decode(await self._exchange("ask", request), type=reply)

    async def tell(self, request: Struct) -> None:
        """Return once the other side has carried the request out."""
        await self._exchange("ask", request)

    async def ping(self) -> None:
        await self._exchange("ping", None)

    async def _exchange(self, kind: str, body: object) -> Raw:
        number = next(self._numbers)
        waiter = self._waiters[number] = _Waiter()
        try:
            if not self.closed:
                self._post(number, kind, body)
                await waiter.answered.wait()
        finally:
            del self._waiters[number]
        if waiter.frame is None:
            raise PeerGone(f"{self._peer} ended unexpectedly")
        if waiter.frame.kind == "answer":
            return waiter.frame.body
        error = InputError if waiter.frame.kind == "bad input" else PlatformError
        raise error(*msgpack.decode(waiter.frame.body, type=tuple[str, str]))

    async def _answer(self, frame: _Frame) -> None:
        try:
            reply = None if frame.kind == "ping" else await self._handler(self._requests.decode(frame.body))
            self._post(frame.number, "answer", reply)
        except Exception as error:  # noqa: BLE001 - one failed request must not take the others down
            cause = innermost(error)
            if not isinstance(cause, ReadproofError | OSError):
                traceback.print_exc()
            kind = "bad input" if isinstance(cause, InputError) else "failed"
            self._post(frame.number, kind, (describe(cause), cause.output if isinstance(cause, ReadproofError) else ""))

    def _post(self, number: int, kind: str, body: object) -> None:
        data = msgpack.encode((number, kind, body))
        self._outbox.send_nowait(len(data).to_bytes(4) + data)

    async def _send_all(self, stream: UNIXSocketStream) -> None:
        with suppress(*_HUNG_UP):
            async for data in self._to_send:
                await stream.send(data)
