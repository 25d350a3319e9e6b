"""Where HTTP messages start and end in the bytes of a connection. h11 only reads along: no byte is rewritten."""

from collections.abc import Iterator
from functools import lru_cache

import h11

from readproof.common.files import MIB

# More than Chromium sends or accepts.
_MAX_HEAD_BYTES = 4 * MIB
_READS = (b"GET", b"HEAD", b"OPTIONS")


def is_write(request: h11.Request) -> bool:
    return request.method not in _READS


def header(message: h11.Request | h11.Response, name: bytes) -> bytes:
    return next((value.lower() for key, value in message.headers if key == name), b"")


class RequestReader:
    """The reader of all that a browser sends on one connection."""

    def __init__(self) -> None:
        # Each request has a parser of its own, which therefore needs to know nothing of the responses.
        self._parser: h11.Connection | None = None
        self.in_body = False
        # What has been fed, and not yet been given back.
        self.held = b""

    def feed(self, data: bytes) -> Iterator[h11.Request | bytes]:
        """Each request's head, before any of its bytes. Raises `h11.RemoteProtocolError` for what is not HTTP."""
        while data:
            self.held += data
            if self._parser is None:
                self._parser = h11.Connection(h11.SERVER, _MAX_HEAD_BYTES)
                # The two versions frame a request alike, and h11 does not insist on a Host header in the older one.
                data = data.replace(b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", 1)
            self._parser.receive_data(data)
            while not isinstance(event := self._parser.next_event(), h11.EndOfMessage) and event is not h11.NEED_DATA:
                if isinstance(event, h11.Request):
                    self.in_body = True
                    yield event
            if not self.in_body:
                return
            end = len(self.held)
            if event is not h11.NEED_DATA:
                end -= len(self._parser.trailing_data[0])
                self._parser, self.in_body = None, False
            ready, data, self.held = self.held[:end], self.held[end:].lstrip(b"\r\n"), b""
            yield ready


@lru_cache(16)
def _any_request(method: bytes) -> h11.Request:
    """All that h11 has to know of a request in order to read its response."""
    return h11.Request(method=method, target="/", headers=[("Host", "app"), ("Upgrade", "any")])


class ResponseReader:
    """The reader of the app's response to one request."""

    def __init__(self, request: h11.Request) -> None:
        self._request = request
        self._parser = h11.Connection(h11.CLIENT, _MAX_HEAD_BYTES)
        self._parser.send(_any_request(request.method))
        self.to_write = is_write(request)
        self.begun = False
        self.ended = False
        # Whether only the closing of the connection can show its end.
        self.unframed = False
        # Whether the connection may stay open though the app has finished.
        self.may_linger = False
        # Whether the connection now carries another protocol, such as WebSocket.
        self.switched = False

    @property
    def may_be_long_poll(self) -> bool:
        """Whether the app may be holding the request open until it has news. A page that is loading is none."""
        return not (self.to_write or self.begun or header(self._request, b"sec-fetch-mode") == b"navigate")

    def feed(self, data: bytes) -> None:
        if self.ended or self.unframed:
            return
        self._parser.receive_data(data)
        try:
            while not (self.ended or self.unframed) and (event := self._parser.next_event()) is not h11.NEED_DATA:
                self._note(event)
        except h11.RemoteProtocolError:
            # Browsers accept much that h11 refuses.
            self.begun = self.unframed = True
            self.switched = bool(header(self._request, b"upgrade"))

    def _note(self, event: object) -> None:
        match event:
            case h11.InformationalResponse(status_code=101):
                self.begun = self.unframed = self.switched = True
            case h11.Response():
                self.begun = True
                self.may_linger = header(event, b"content-type").startswith(b"text/event-stream")
                has_no_body = event.status_code in (204, 304) or self._request.method == b"HEAD"
                self.unframed = not (
                    has_no_body or header(event, b"content-length") or header(event, b"transfer-encoding")
                )
            case h11.EndOfMessage() if self.to_write and self._parser.their_state is h11.MUST_CLOSE:
                # A server that closes after each response does so when its handler returns, which can be later.
                self.unframed = self.may_linger = True
            case h11.EndOfMessage():
                self.ended = True
