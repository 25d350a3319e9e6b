"""A byte stream between the orchestrator and an actor, in as few Ray calls as it can be.

A call costs the orchestrator about a millisecond. Nearly every message is followed by one the other way, so a call
carries bytes to the actor and then waits there for bytes to bring back.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import ByteStream
from ray.exceptions import RayError

from readproof.common.rpc import CLOSED

# Beyond this many waiting calls, one returns as soon as it has delivered its bytes. Those sent meanwhile go together.
MOST_WAITING = 2
_MOST_BYTES = 1 << 20


class CallingEnd(ByteStream):
    """The orchestrator's end. `exchange` and `close` start the calls of those names on the `ActorEnd`."""

    def __init__(
        self, exchange: Callable[[int, bytes, bool], asyncio.Future[bytes]], close: Callable[[], object]
    ) -> None:
        self._exchange = exchange
        self._close = close
        self._closed = False
        self._turns = itertools.count()
        self._waiting: deque[asyncio.Future[bytes]] = deque()

    async def send(self, item: bytes) -> None:
        waits = len(self._waiting) < MOST_WAITING
        call = self._exchange(next(self._turns), item, waits)
        call.add_done_callback(self._close_if_lost)
        if waits:
            self._waiting.append(call)
        else:
            with suppress(RayError):
                await call

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if not self._waiting:
            await self.send(b"")
        with suppress(RayError):
            if data := await self._waiting[0]:
                self._waiting.popleft()
                return data
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        self._close_once()
        for call in self._waiting:
            call.cancel()

    send_eof = aclose

    def _close_if_lost(self, call: asyncio.Future[bytes]) -> None:
        """Later calls would wait for its turn for ever."""
        if not call.cancelled() and call.exception():
            self._close_once()

    def _close_once(self) -> None:
        if not self._closed:
            self._closed = True
            self._close()


class ActorEnd:
    """The actor's end, which joins the calls to a `stream`. Ray may start them in any order, so each has a turn."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._turn = 0
        self._early: dict[int, anyio.Event] = {}
        self._reading = anyio.Lock(fast_acquire=True)
        self._closed = False

    async def exchange(self, turn: int, data: bytes, waits: bool) -> bytes:
        """If it `waits`, the next bytes of the stream, which are empty only at its end."""
        if turn != self._turn and not self._closed:
            await self._early.setdefault(turn, anyio.Event()).wait()
        with suppress(*CLOSED):
            await self._stream.send(data)
        self._turn += 1
        if following := self._early.pop(self._turn, None):
            following.set()
        if waits:
            # The lock is fair, so calls are answered in turn too.
            with suppress(*CLOSED):
                async with self._reading:
                    return await self._stream.receive(_MOST_BYTES)
        return b""

    async def close(self) -> None:
        self._closed = True
        await self._stream.aclose()
        for early in self._early.values():
            early.set()
