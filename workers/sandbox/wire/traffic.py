"""The navigations and writes that pass through an app's proxy, kept for the steps of a program."""

import email.parser
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import anyio
import h11
import msgspec

from readproof.common.files import MIB
from readproof.journal.screen import clip
from readproof.journal.steps import AppRequest
from readproof.workers.sandbox.wire.messages import header, is_write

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
        self._kept: list[Exchange | AppRequest] = []
        # The browser's latest address, and that of a page which it has asked the app for and not yet shown.
        self._address = self._loading = ""
        self._room = 0
        self._answered = anyio.Event()

    def start(self) -> None:
        self._room = MAX_REQUESTS

    def note_request(self, request: h11.Request) -> Exchange | None:
        is_navigation = header(request, b"sec-fetch-mode") == b"navigate"
        if is_navigation:
            self._loading = request.target.decode()
        if not self._room or not (is_navigation or is_write(request)):
            return None
        self._room -= 1
        self._kept.append(exchange := Exchange(request))
        return exchange

    def note_address(self, url: str) -> None:
        """A single-page app moves to another address without asking for a page."""
        if not url.startswith("http"):
            return
        address = urlsplit(url)._replace(scheme="", netloc="").geturl()
        is_known = address == self._address or address.partition("#")[0] == self._loading
        self._address, self._loading = address, ""
        if self._room and not is_known:
            self._room -= 1
            self._kept.append(AppRequest("GET", clip(address, MAX_VALUE_CHARACTERS), in_page=True))
            self._answered.set()

    def note_response(self, exchange: Exchange, start: bytes) -> None:
        """`start` is the first bytes of the response, or empty if there will be none."""
        status = re.match(rb"HTTP/\S+ (\d{3})", start)
        exchange.status, exchange.ended = status and int(status[1]), True
        self._answered.set()

    async def wait(self) -> None:
        """Return once `take` has something to give."""
        while all(map(_is_open, self._kept)):
            self._answered = anyio.Event()
            await self._answered.wait()

    def take(self, *, unanswered: bool = False) -> list[AppRequest]:
        taken = [entry for entry in self._kept if unanswered or not _is_open(entry)]
        self._kept = [] if unanswered else list(filter(_is_open, self._kept))
        return [entry.summary() if isinstance(entry, Exchange) else entry for entry in taken]


def _is_open(entry: Exchange | AppRequest) -> bool:
    return isinstance(entry, Exchange) and not entry.ended
