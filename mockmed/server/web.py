"""HTTP through the standard library. An instance answers some ten requests, which cost less than a framework."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import NoReturn
from urllib.parse import parse_qsl

# An instance answers one request at a time.
_TURN = threading.Lock()


@dataclass(frozen=True)
class Request:
    """An HTTP request. `form` has the fields of the query and of the body."""

    method: str
    path: str
    form: dict[str, str]
    authorization: str
    wants_json: bool


@dataclass(frozen=True)
class Answer:
    """An HTTP response."""

    status: int
    body: str
    headers: dict[str, str]


Site = Callable[[Request], Answer]


class _Connection(BaseHTTPRequestHandler):
    """The handler of one HTTP connection."""

    # It has no timeout: closing an idle connection can race with a Save, which a browser then sends again.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def __init__(self, connection: socket.socket, address: object, site: Site) -> None:
        self._site = site
        super().__init__(connection, address, None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        form, header = dict(parse_qsl(f"{query}&{body}")), self.headers.get
        request = Request(self.command, path, form, header("Authorization", ""), header("Accept") == "application/json")
        with _TURN:
            answer = self._site(request)
        data = answer.body.encode()
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Content-Length": str(len(data))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET


def serve_site(listener: socket.socket, site: Site) -> NoReturn:
    def talk(connection: socket.socket, address: object) -> None:
        with connection, suppress(ConnectionError):
            _Connection(connection, address, site)

    while True:
        threading.Thread(target=talk, args=listener.accept(), daemon=True).start()
