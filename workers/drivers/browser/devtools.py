"""Chromium's DevTools protocol over its debugging pipe: JSON messages, each ended by a zero byte.

Spoken directly, since a general driver watches every request, script context and log line of every page. For pages
that live a second, that was about a sixth of all the work.
"""

import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

from anyio.abc import TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from readproof.common.errors import PlatformError
from readproof.common.rpc import Channel

Message = dict[str, Any]
# Called with an event's name and its parameters.
Listener = Callable[[str, Message], None]

BROWSER = ""


class CommandRefused(Exception):
    """The error of a live browser that did not carry out a command: its page has gone on, or its tab has closed."""


class DevTools(Channel):
    """The channel to one Chromium. A session is one attached tab, or `BROWSER`."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count(1)
        self._sessions: dict[int, str] = {}
        self.listeners: dict[str, Listener] = {}

    def post(self, session: str, method: str, /, **params: object) -> int:
        """Without waiting for the answer. A session's commands are carried out in order."""
        message = {"id": (number := next(self._numbers)), "method": method, "params": params}
        self._post(json.dumps(message | {"sessionId": session} if session else message).encode() + b"\0")
        return number

    async def call(self, session: str, method: str, /, **params: object) -> Message:
        self._sessions[number := self.post(session, method, **params)] = session
        try:
            answer: Message | Exception | None = await self._reply_to(number)
        finally:
            del self._sessions[number]
        if not isinstance(answer, dict):
            raise answer or PlatformError("the browser has ended")
        return answer

    def abandon(self, session: str, error: Exception) -> None:
        """A tab that has closed or crashed never answers."""
        for number in self._sessions:
            if self._sessions[number] == session:
                self._settle(number, error)

    async def _receive(self, incoming: BufferedByteReceiveStream, tasks: TaskGroup) -> None:
        # Not msgspec: a page's text can hold half of a surrogate pair.
        message = json.loads((await incoming.receive_until(b"\0", sys.maxsize)).decode(errors="replace"))
        if "method" not in message:
            answer = CommandRefused(message["error"]["message"]) if "error" in message else message["result"]
            self._settle(message.get("id"), answer)
        elif listener := self.listeners.get(message.get("sessionId", BROWSER)):
            listener(message["method"], message.get("params", {}))
