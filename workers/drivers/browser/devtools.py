"""Chromium's DevTools protocol over its debugging pipe: JSON messages, each ended by a zero byte.

Spoken directly, since a general driver watches every request, script context and log line of every page. For pages
that live a second, that was about a sixth of all the work.
"""

import itertools
import json
import math
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import UNIXSocketStream

from readproof.common.errors import PlatformError

Message = dict[str, Any]
# Called with an event's name and its parameters.
Listener = Callable[[str, Message], None]

BROWSER = ""
_HUNG_UP = (anyio.BrokenResourceError, anyio.ClosedResourceError)


class Refused(Exception):
    """The browser is alive, and did not do it: the page has gone on to another, or its tab has closed."""


class _Call:
    def __init__(self, session: str) -> None:
        self.session = session
        self.answered = anyio.Event()
        self.answer: Message | Exception = PlatformError("the browser has ended")

    def settle(self, answer: Message | Exception) -> None:
        self.answer = answer
        self.answered.set()


class DevTools:
    """A session is one attached tab, or `BROWSER`."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._numbers = itertools.count(1)
        self._calls: dict[int, _Call] = {}
        # One task does the sending, so that a cancelled caller never leaves half a message.
        self._outbox, self._to_send = anyio.create_memory_object_stream[bytes](math.inf)
        self.listeners: dict[str, Listener] = {}
        self.closed = False

    async def serve(self) -> None:
        """Returns when the browser hangs up."""
        try:
            stream = await UNIXSocketStream.from_socket(self._connection)
            async with stream, anyio.create_task_group() as tasks:
                tasks.start_soon(self._send_all, stream)
                await self._receive_all(stream)
                tasks.cancel_scope.cancel()
        finally:
            self.closed = True
            self._outbox.close()
            self._to_send.close()
            for call in self._calls.values():
                call.answered.set()

    def post(self, session: str, method: str, /, **params: object) -> int:
        """Without waiting for the answer. A session's commands are carried out in order."""
        message = {"id": (number := next(self._numbers)), "method": method, "params": params}
        if not self.closed:
            self._outbox.send_nowait(json.dumps(message | {"sessionId": session} if session else message).encode())
        return number

    async def call(self, session: str, method: str, /, **params: object) -> Message:
        number = self.post(session, method, **params)
        call = self._calls[number] = _Call(session)
        try:
            if not self.closed:
                await call.answered.wait()
        finally:
            del self._calls[number]
        if isinstance(call.answer, Exception):
            raise call.answer
        return call.answer

    def abandon(self, session: str, error: Exception) -> None:
        """A tab that has closed or crashed never answers."""
        for call in self._calls.values():
            if call.session == session and not call.answered.is_set():
                call.settle(error)

    async def _receive_all(self, stream: UNIXSocketStream) -> None:
        partial = bytearray()
        with suppress(*_HUNG_UP):
            async for data in stream:
                *whole, rest = data.split(b"\0")
                for end in whole:
                    # Not msgspec: a page's text can hold half of a surrogate pair.
                    self._take(json.loads((partial + end).decode(errors="replace")))
                    partial.clear()
                partial += rest

    def _take(self, message: Message) -> None:
        if "method" in message:
            if listener := self.listeners.get(message.get("sessionId", BROWSER)):
                listener(message["method"], message.get("params", {}))
        elif call := self._calls.get(message.get("id", 0)):
            call.settle(Refused(message["error"]["message"]) if "error" in message else message["result"])

    async def _send_all(self, stream: UNIXSocketStream) -> None:
        with suppress(*_HUNG_UP):
            async for first in self._to_send:
                waiting = range(self._to_send.statistics().current_buffer_used)
                await stream.send(b"\0".join([first, *(self._to_send.receive_nowait() for _ in waiting), b""]))
