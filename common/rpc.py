"""Messages between processes: one channel type, and on top of it the requests that our own processes make."""

import itertools
import socket
import traceback
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, TypeVar

import anyio
from anyio.abc import ByteStream, SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from msgspec import Raw, Struct, msgpack

from readproof.common.concurrency import Outbox
from readproof.common.errors import InputError, PlatformError, ReadproofError, describe, innermost

T = TypeVar("T")
# Sends one event of a streamed request. Once the caller has dealt with it, this returns its reply, still encoded.
Send = Callable[[Struct], Awaitable[Raw]]
Handler = Callable[[Any, Send], Awaitable[object]]

# What a stream raises once either side has hung up.
CLOSED = (anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
CANCEL_SECONDS = 20


def is_yes(reply: Raw) -> bool:
    """Whether the reply to an event was true."""
    return bytes(reply) == msgpack.encode(True)


class Channel(ABC):
    """Whole messages in both directions over one byte stream. A subclass says how they are framed."""

    def __init__(self) -> None:
        # One task does the sending, so that a cancelled caller never leaves half a message.
        self._outbox = Outbox()
        self._waiting: dict[Hashable, anyio.Event] = {}
        self._replies: dict[Hashable, Any] = {}
        self.closed = False

    async def serve(self, connection: socket.socket | ByteStream) -> None:
        """Carry messages until the other side hangs up. Tasks that messages started are then cancelled."""
        stream = await SocketStream.from_socket(connection) if isinstance(connection, socket.socket) else connection
        incoming = BufferedByteReceiveStream(stream)
        async with stream, anyio.create_task_group() as tasks:
            tasks.start_soon(self._send_all, stream)
            try:
                with suppress(*CLOSED):
                    while True:
                        await self._receive(incoming, tasks)
            finally:
                self.close()
                tasks.cancel_scope.cancel()

    def close(self) -> None:
        self.closed = True
        self._outbox.close()
        for replied in self._waiting.values():
            replied.set()

    @abstractmethod
    async def _receive(self, incoming: BufferedByteReceiveStream, tasks: TaskGroup) -> None:
        """Read one message, and act on it."""

    def _post(self, message: bytes) -> None:
        self._outbox.put(message)

    async def _reply_to(self, key: Hashable) -> Any:
        """Wait for what `_settle` is given under this key. None if the channel closes first."""
        replied = self._waiting[key] = anyio.Event()
        try:
            if not self.closed:
                await replied.wait()
            return self._replies.get(key)
        finally:
            del self._waiting[key]
            self._replies.pop(key, None)

    def _settle(self, key: Hashable, reply: object) -> None:
        if replied := self._waiting.get(key):
            self._replies.setdefault(key, reply)
            replied.set()

    async def _send_all(self, stream: ByteStream) -> None:
        with suppress(*CLOSED):
            while messages := await self._outbox.take():
                await stream.send(messages)


class PeerGone(PlatformError):
    """The error for a request whose other process ended before it answered."""


class _Frame(Struct, frozen=True, array_like=True):
    """One message of the request with this `number`. The caller sends the first four kinds, and its peer the rest."""

    number: int
    kind: Literal["ask", "ping", "next", "cancel", "event", "answer", "bad input", "failed"]
    body: Raw


class RpcChannel(Channel):
    """Requests between two of our processes, in both directions.

    `peer` names the other side. `accepts` is the union of the tagged structs that `handler` answers.
    """

    def __init__(self, peer: str, accepts: Any, handler: Handler) -> None:
        super().__init__()
        self._peer = peer
        self._requests = msgpack.Decoder(accepts)
        self._handler = handler
        self._numbers = itertools.count()
        self._answering: dict[int, anyio.CancelScope] = {}

    async def ask(self, request: Struct, reply: type[T]) -> T:
        return msgpack.decode((await self._exchange(next(self._numbers), "ask", request)).body, type=reply)

    async def tell(self, request: Struct) -> None:
        """Return once the other side has carried the request out."""
        await self._exchange(next(self._numbers), "ask", request)

    async def ping(self) -> None:
        await self._exchange(next(self._numbers), "ping")

    @asynccontextmanager
    async def stream(self, request: Struct, events: Any) -> AsyncIterator[Callable[..., Awaitable[Any]]]:
        """A request that is answered by a series of `events`. Yields the function that receives the next one.

        The other side waits after each event until the next is asked for, and is cancelled if the block is left early.
        The function takes the reply to the event before, if that needs one.
        """
        number, decoder = next(self._numbers), msgpack.Decoder(events)
        started = under_way = False

        async def receive(reply: object = None) -> Any:
            nonlocal started, under_way
            message = ("next", reply) if started else ("ask", request)
            started = under_way = True
            frame = await self._exchange(number, *message)
            under_way = frame.kind == "event"
            return decoder.decode(frame.body)

        try:
            yield receive
        finally:
            if under_way:
                with anyio.move_on_after(CANCEL_SECONDS), suppress(ReadproofError):
                    await self._exchange(number, "cancel")

    async def _exchange(self, number: int, kind: str, body: object = None) -> _Frame:
        self._post_frame(number, kind, body)
        frame: _Frame | None = await self._reply_to(number)
        if frame is None:
            raise PeerGone(f"{self._peer} ended unexpectedly")
        if frame.kind in ("event", "answer"):
            return frame
        error = InputError if frame.kind == "bad input" else PlatformError
        raise error(*msgpack.decode(frame.body, type=tuple[str, str]))

    async def _receive(self, incoming: BufferedByteReceiveStream, tasks: TaskGroup) -> None:
        size = int.from_bytes(await incoming.receive_exactly(4))
        frame = msgpack.decode(await incoming.receive_exactly(size), type=_Frame)
        match frame.kind:
            case "ask":
                self._answering[frame.number] = anyio.CancelScope()
                tasks.start_soon(self._answer, frame)
            case "next":
                self._settle(("next", frame.number), frame.body)
            case "cancel" if frame.number in self._answering:
                self._answering[frame.number].cancel()
                self._settle(("next", frame.number), None)
            case "ping" | "cancel":
                self._post_frame(frame.number, "answer")
            case _:
                self._settle(frame.number, frame)

    async def _answer(self, frame: _Frame) -> None:
        scope, reply = self._answering[frame.number], None

        async def send(event: Struct) -> Raw:
            heard = None
            if not scope.cancel_called:
                self._post_frame(frame.number, "event", event)
                # Shielded: a time limit must not let a second event overtake the caller's work on this one.
                with anyio.CancelScope(shield=True):
                    heard = await self._reply_to(("next", frame.number))
            await anyio.lowlevel.checkpoint_if_cancelled()
            return heard or Raw()

        try:
            with scope:
                reply = await self._handler(self._requests.decode(frame.body), send)
            self._post_frame(frame.number, "answer", reply)
        except Exception as error:  # noqa: BLE001 - one failed request must not take the others down
            cause = innermost(error)
            if not isinstance(cause, ReadproofError | OSError):
                traceback.print_exc()
            output = cause.output if isinstance(cause, ReadproofError) else ""
            kind = "bad input" if isinstance(cause, InputError) else "failed"
            self._post_frame(frame.number, kind, (describe(cause), output))
        finally:
            del self._answering[frame.number]

    def _post_frame(self, number: int, kind: str, body: object = None) -> None:
        data = msgpack.encode((number, kind, body))
        self._post(len(data).to_bytes(4) + data)
