"""The browser's only way to an app instance. It knows which requests the app has not answered yet.

Closing a browser context drops its connections, while a write that was already sent can still commit.
The proxy keeps the app's side of each connection open until the answer comes, whatever the app is.
"""

import posixpath
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl, unquote, urlsplit

import anyio
from anyio.abc import SocketAttribute, SocketStream

from readproof.common.process.ports import HOST
from readproof.common.rpc import CLOSED
from readproof.scorer.stores.kinds import Store

WRITE_SECONDS = 20
# A read can write too, but one that stays open this long is taken for a page's long poll.
READ_SECONDS = 1

_REQUEST = re.compile(rb"([A-Z]{3,12}) (/[^ \r\n]*) HTTP/1")
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 9\r\nConnection: close\r\n\r\nNot found"
_READS = (b"GET", b"HEAD", b"OPTIONS")


# A path, and the fields of a query.
_Route = tuple[str, set[tuple[str, str]]]


def _parsed(target: str) -> _Route:
    """As the most lenient of routers would read it."""
    path, _, query = target.partition("?")
    return posixpath.normpath(unquote(path)).strip("/").lower(), set(parse_qsl(query.lower(), keep_blank_values=True))


def _is_among(target: str, hidden: list[_Route]) -> bool:
    """A store at `/?format=json` does not hide the page at `/`."""
    path, fields = _parsed(target)
    return any(path == store and wanted <= fields for store, wanted in hidden)


class _Connection:
    """One connection from the browser to the app, and the method of its request that has no answer yet."""

    def __init__(self, hidden: list[_Route]) -> None:
        self._hidden = hidden
        self.unanswered: bytes | None = None
        self.ended = anyio.Event()

    @property
    def writing(self) -> bool:
        return self.unanswered is not None and self.unanswered not in _READS

    async def carry(self, browser: SocketStream, app: SocketStream) -> None:
        hung_up = False

        async def requests() -> None:
            nonlocal hung_up
            with suppress(*CLOSED):
                while True:
                    data = await browser.receive()
                    if self.unanswered is None and (start := _REQUEST.match(data)):
                        if _is_among(start[2].decode(errors="replace"), self._hidden):
                            await browser.send(_NOT_FOUND)
                            break
                        self.unanswered = start[1]
                    await app.send(data)
            hung_up = True
            if self.unanswered is None:
                tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(requests)
            with suppress(*CLOSED):
                while not (hung_up and self.unanswered is None):
                    data = await app.receive()
                    self.unanswered = None
                    await browser.send(data)
            tasks.cancel_scope.cancel()


class AppProxy:
    """The TCP proxy in front of one instance. It listens first, so that the app can be told its own address."""

    _app: tuple[str, int]

    def __init__(self, port: int) -> None:
        self.origin = f"http://{HOST}:{port}"
        self._hidden: list[_Route] = []
        self._open: set[_Connection] = set()

    def lead_to(self, address: tuple[str, int], stores: Iterable[Store]) -> None:
        """Where a store is served beside the pages, the browser is told that there is no such page."""
        self._app = address
        urls = [urlsplit(store.private_url) for store in stores if store.private_url]
        self._hidden = [_parsed(f"{url.path}?{url.query}") for url in urls]

    def is_waiting(self) -> bool:
        return any(connection.unanswered for connection in self._open)

    async def drain(self) -> bool:
        """Call this once the browser context is closed. False if a write was never answered."""
        with anyio.move_on_after(READ_SECONDS):
            while self._open:
                await next(iter(self._open)).ended.wait()
        with anyio.move_on_after(WRITE_SECONDS) as patience:
            for connection in [connection for connection in self._open if connection.writing]:
                await connection.ended.wait()
        return not patience.cancelled_caught

    async def accept(self, browser: SocketStream) -> None:
        connection = _Connection(self._hidden)
        self._open.add(connection)
        try:
            with suppress(*CLOSED):
                async with browser, await anyio.connect_tcp(*self._app) as app:
                    await connection.carry(browser, app)
        finally:
            self._open.remove(connection)
            connection.ended.set()


@asynccontextmanager
async def open_proxy() -> AsyncIterator[AppProxy]:
    async with await anyio.create_tcp_listener(local_host=HOST) as listener:
        proxy = AppProxy(listener.extra(SocketAttribute.local_port))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, proxy.accept)
            yield proxy
            tasks.cancel_scope.cancel()
