"""The browser's only way to an app instance. It knows which responses the app has not finished yet.

Closing a browser context drops its connections, while a write that was already sent can still commit.
The proxy keeps the app's side of each connection open until the response has ended, whatever the app is.
"""

import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase

import anyio
import h11
from anyio.abc import ByteStream, SocketAttribute, SocketStream
from anyio.streams.tls import TLSStream

from readproof.common.concurrency import task_group
from readproof.common.http import tls_context
from readproof.common.process.ports import HOST
from readproof.common.rpc import CLOSED
from readproof.scorer.stores.kinds import Store
from readproof.workers.sandbox.app import LOOPBACK_NAMES, Site
from readproof.workers.sandbox.wire import socks
from readproof.workers.sandbox.wire.hidden import HiddenRoutes
from readproof.workers.sandbox.wire.messages import RequestReader, ResponseReader
from readproof.workers.sandbox.wire.traffic import Exchange, Traffic

WRITE_SECONDS = 20
# For what may be at work, or may never end: a read, a WebSocket, or server-sent events in answer to a write.
LINGER_SECONDS = 5
# A read can write too, but one that gets no answer for this long is taken for a page's long poll.
READ_SECONDS = 1

_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 9\r\nConnection: close\r\n\r\nNot found"
_BAD_REQUEST = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class _Connection:
    """One connection from the browser to the app."""

    _browser: ByteStream
    _app: ByteStream

    def __init__(self, hidden: HiddenRoutes, traffic: Traffic) -> None:
        self._hidden = hidden
        self._traffic = traffic
        self._exchange: Exchange | None = None
        self._requests = RequestReader()
        self._is_http = True
        self._hung_up = False
        self._life = anyio.CancelScope()
        self._closed = anyio.Event()
        # The response to the latest request, until it has ended.
        self.owed: ResponseReader | None = None
        self.has_written = False

    async def carry(self, browser: ByteStream, address: tuple[str, int], tls: ssl.SSLContext | None) -> None:
        self._browser = browser
        try:
            with suppress(*CLOSED):
                async with browser, await _connect(address, tls) as self._app:
                    with self._life:
                        async with anyio.create_task_group() as tasks:
                            tasks.start_soon(self._carry_requests)
                            await self._carry_responses()
        finally:
            self._closed.set()
            self._note_response(b"")

    async def drain(self, since: float) -> bool:
        """Wait for the app to finish, with time limits that count from `since`. False if it is still at a write."""
        await self._closes_by(since + READ_SECONDS)
        if self._closed.is_set() or not (owed := self.owed) or owed.may_be_long_poll:
            return True
        for seconds in (LINGER_SECONDS, WRITE_SECONDS):
            if await self._closes_by(since + seconds) or owed.may_linger or not owed.to_write:
                return True
        if not owed.begun:
            return False
        # An app that has only miscounted its bytes is waiting for the next request.
        await self._end_requests()
        return await self._closes_by(anyio.current_time() + READ_SECONDS)

    async def _closes_by(self, deadline: float) -> bool:
        with anyio.CancelScope(deadline=deadline):
            await self._closed.wait()
        return self._closed.is_set()

    async def _carry_requests(self) -> None:
        with suppress(*CLOSED):
            while not (refusal := await self._forward(await self._browser.receive())):
                pass
            await self._browser.send(refusal)
        self._hung_up = True
        await self._wind_down()

    async def _forward(self, data: bytes) -> bytes | None:
        """Returns our own response, if a request is not to reach the app."""
        if not self._is_http:
            self.has_written = True
            await self._app.send(data)
            return None
        try:
            for part in self._requests.feed(data):
                if isinstance(part, bytes):
                    if self._exchange:
                        self._exchange.note_sent(part)
                    await self._app.send(part)
                elif self._hidden.refuses(part):
                    return _NOT_FOUND
                else:
                    self._expect(ResponseReader(part))
                    self._note_response(b"")
                    self._exchange = self._traffic.note_request(part)
        except h11.RemoteProtocolError:
            if self._hidden:
                return _BAD_REQUEST
            self._is_http = False
            await self._app.send(self._requests.held)
        return None

    def _expect(self, response: ResponseReader) -> None:
        if self.owed:
            # The client did not wait, or found an end where h11 found none. Responses can no longer be told apart.
            response.begun = response.unframed = True
            response.to_write |= self.owed.to_write and not self.owed.may_linger
        self.owed = response
        self.has_written |= response.to_write

    def _note_response(self, start: bytes) -> None:
        if self._exchange:
            self._traffic.note_response(self._exchange, start)
            self._exchange = None

    async def _carry_responses(self) -> None:
        with suppress(*CLOSED):
            while True:
                data = await self._app.receive()
                if owed := self.owed:
                    self._note_response(data)
                    owed.feed(data)
                    self._is_http &= not owed.switched
                    self.owed = None if owed.ended else owed
                # The browser may have gone, and the rest must still be waited for.
                with suppress(*CLOSED):
                    await self._browser.send(data)
                if self._hung_up:
                    await self._wind_down()
        self._life.cancel()

    async def _wind_down(self) -> None:
        """Once the browser has hung up. Many servers abandon a request on hearing that, so few are told."""
        owed = self.owed
        if owed is None or (owed.may_linger and not owed.to_write):
            self._life.cancel()
        elif owed.unframed or self._requests.in_body:
            await self._end_requests()

    async def _end_requests(self) -> None:
        """A server that hears this closes the connection when it has dealt with what it was sent."""
        # TLS has no way to close one direction.
        with suppress(*CLOSED, anyio.BusyResourceError, NotImplementedError):
            await self._app.send_eof()


async def _connect(address: tuple[str, int], tls: ssl.SSLContext | None) -> ByteStream:
    if tls is None:
        return await anyio.connect_tcp(*address)
    return await anyio.connect_tcp(*address, ssl_context=tls, tls_standard_compatible=False)


class AppProxy:
    """The HTTP proxy in front of one instance. It listens first, so that the app can be told its own address.

    It is also the browser's SOCKS proxy, which leads the app's other addresses to the instance and refuses the rest.
    """

    def __init__(self, port: int, socks_port: int) -> None:
        self.port = port
        self.origin = f"http://{HOST}:{port}"
        self.socks_url = f"socks5://{HOST}:{socks_port}"
        self.aliases: dict[str, tuple[str, int]] = {}
        self.hidden = HiddenRoutes()
        self.traffic = Traffic()
        self._app: tuple[str, int] | None = None
        self._tls: ssl.SSLContext | None = None
        self._open: set[_Connection] = set()
        self._has_written = False

    def lead_to(
        self, address: tuple[str, int], stores: Iterable[Store], *, scripted: bool = True, site: Site | None = None
    ) -> None:
        """Where a store is served beside the pages, the agent is told that there is no such page."""
        self._app = address
        self.hidden = HiddenRoutes(stores, scripted=scripted)
        if site:
            ours = {} if site.is_staging else {f"{name}:{self.port}": address for name in LOOPBACK_NAMES[2:]}
            self.aliases = {**ours, **site.aliases}
            self._tls = tls_context(site.ca) if site.is_tls else None

    @property
    def has_written(self) -> bool:
        """Whether the app was sent a write, or a message over a WebSocket."""
        return self._has_written or any(connection.has_written for connection in self._open)

    def is_waiting(self) -> bool:
        return any(connection.owed and not connection.owed.begun for connection in self._open)

    async def drain(self) -> bool:
        """Call this once the browser context is closed. False if the response to a write never ended."""
        since, drained = anyio.current_time(), set[_Connection]()
        while waiting := self._open - drained:
            drained.add(connection := waiting.pop())
            if not await connection.drain(since):
                return False
        return True

    async def accept(self, browser: SocketStream) -> None:
        async with browser:
            if self._app:
                await self._carry(browser, self._app)

    async def accept_socks(self, browser: SocketStream) -> None:
        with suppress(*CLOSED):
            async with browser:
                asked = await socks.read_destination(browser)
                known = (to for alias, to in self.aliases.items() if alias == asked or fnmatchcase(asked, alias))
                if (address := next(known, None)) is None:
                    await browser.send(socks.REFUSED)
                    return
                await browser.send(socks.GRANTED)
                stream: ByteStream = browser
                if self._tls:
                    ours = socks.own_certificate()
                    stream = await TLSStream.wrap(
                        browser, server_side=True, ssl_context=ours, standard_compatible=False
                    )
                await self._carry(stream, address)

    async def _carry(self, browser: ByteStream, address: tuple[str, int]) -> None:
        connection = _Connection(self.hidden, self.traffic)
        self._open.add(connection)
        try:
            await connection.carry(browser, address, self._tls)
        finally:
            self._open.remove(connection)
            self._has_written |= connection.has_written


@asynccontextmanager
async def open_proxy(port: int = 0) -> AsyncIterator[AppProxy]:
    async with (
        await anyio.create_tcp_listener(local_host=HOST, local_port=port) as listener,
        await anyio.create_tcp_listener(local_host=HOST) as socks_listener,
        task_group() as tasks,
    ):
        proxy = AppProxy(*(one.extra(SocketAttribute.local_port) for one in (listener, socks_listener)))
        tasks.start_soon(listener.serve, proxy.accept)
        tasks.start_soon(socks_listener.serve, proxy.accept_socks)
        yield proxy
        tasks.cancel_scope.cancel()
