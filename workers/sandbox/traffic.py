"""The navigations and writes that pass through an app's proxy, kept for the steps of a program."""

import email.parser
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl

import anyio
import h11
import msgspec

from readproof.common.files import MIB
from readproof.journal.screen import clip
from readproof.journal.steps import AppRequest
from readproof.workers.sandbox.messages import header, is_write

MAX_REQUESTS = 2_000
MAX_FIELDS = 100
MAX_VALUE_CHARACTERS = 2_000
_MAX_BYTES = MIB


class Exchange:
    """One request, with as much of its bytes and of its answer as a step records."""

    def __init__(self, request: h11.Request) -> None:
        self._request = request
        self._sent = b""
        self.status: int | None = None
        self.ended = False

    def note_sent(self, data: bytes) -> None:
        self._sent += data[: _MAX_BYTES - len(self._sent)]

    def summary(self) -> AppRequest:
        fields = []
        # A body is anything that a page cared to send.
        with suppress(ValueError, RecursionError):
            fields = [(clip(name, 200), clip(value, MAX_VALUE_CHARACTERS)) for name, value in self._fields()]
        method, url = self._request.method.decode(), clip(self._request.target.decode(), MAX_VALUE_CHARACTERS)
        return AppRequest(method, url, self.status, tuple(fields[:MAX_FIELDS]))

    def _fields(self) -> Iterator[tuple[str, str]]:
        kind, body = header(self._request, b"content-type"), self._sent.partition(b"\r\n\r\n")[2]
        if kind.startswith(b"application/x-www-form-urlencoded"):
            yield from parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        elif kind.startswith(b"multipart/form-data"):
            # After its first line, a request has the form of a mail.
            form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(self._sent.partition(b"\r\n")[2])
            for part in form.iter_parts():
                name, value = part.get_param("name", "", "content-disposition"), part.get_payload(decode=True)
                text = value.decode(errors="replace") if isinstance(value, bytes) else ""
                yield str(name), text if part.get_filename() is None else f"(file {part.get_filename()})"
        elif body:
            yield from _members("", msgspec.json.decode(body))


def _members(name: str, value: object) -> Iterator[tuple[str, str]]:
    """The values in a JSON document, under names such as `visit.notes.0`."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(f"{name}.{key}".removeprefix("."), member)
    else:
        yield name, value if isinstance(value, str) else msgspec.json.encode(value).decode()


class Traffic:
    """The navigations and writes that no step has recorded yet. It keeps none until `start` is called."""

    def __init__(self) -> None:
        self._exchanges: list[Exchange] = []
        self._room = 0
        self._answered = anyio.Event()

    def start(self) -> None:
        self._room = MAX_REQUESTS

    def note_request(self, request: h11.Request) -> Exchange | None:
        if not self._room or not (is_write(request) or _is_navigation(request)):
            return None
        self._room -= 1
        self._exchanges.append(exchange := Exchange(request))
        return exchange

    def note_response(self, exchange: Exchange, start: bytes) -> None:
        """`start` is the first bytes of the response, or empty if there will be none."""
        status = re.match(rb"HTTP/\S+ (\d{3})", start)
        exchange.status, exchange.ended = status and int(status[1]), True
        self._answered.set()

    async def wait(self) -> None:
        """Return once `take` has something to give."""
        while not any(exchange.ended for exchange in self._exchanges):
            self._answered = anyio.Event()
            await self._answered.wait()

    def take(self, *, unanswered: bool = False) -> list[AppRequest]:
        taken = [exchange for exchange in self._exchanges if exchange.ended or unanswered]
        self._exchanges = [exchange for exchange in self._exchanges if not (exchange.ended or unanswered)]
        return [exchange.summary() for exchange in taken]


def _is_navigation(request: h11.Request) -> bool:
    return request.method == b"GET" and header(request, b"sec-fetch-mode") == b"navigate"
