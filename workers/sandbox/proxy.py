"""The browser's only way to an app instance. It knows which responses the app has not finished yet.

Closing a browser context drops its connections, while a write that was already sent can still commit.
The proxy keeps the app's side of each connection open until the response has ended, whatever the app is.
"""

import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketListener, SocketStream, TaskGroup
from anyio.streams.tls import TLSStream

from readproof.common.concurrency import task_group
from readproof.common.http import tls_context
from readproof.common.process.ports import HOST
from readproof.common.rpc import CLOSED
from readproof.scorer.stores.kinds import Store
from readproof.workers.sandbox.app import LOOPBACK_NAMES, Site
from readproof.workers.sandbox.wire import socks
from readproof.workers.sandbox.wire.connection import Connection
from readproof.workers.sandbox.wire.hidden import HiddenRoutes
from readproof.workers.sandbox.wire.traffic import Traffic

# How long a new connection is given to bring its request. A browser also opens some that it never uses.
FIRST_REQUEST_SECONDS = 0.5


class AppProxy:
    """The HTTP proxy in front of one instance. It listens first, so that the app can be told its own address.

    It is also the browser's SOCKS proxy, which leads the app's other addresses to the instance and refuses the rest.
    """

    def __init__(self, port: int, socks_port: int, tasks: TaskGroup) -> None:
        self.port = port
        self.origin = f"http://{HOST}:{port}"
        self.socks_url = f"socks5://{HOST}:{socks_port}"
        self.aliases: dict[str, tuple[str, int]] = {}
        self.hidden = HiddenRoutes()
        self.traffic = Traffic()
        self._tasks = tasks
        self._app: tuple[str, int] | None = None
        self._tls: ssl.SSLContext | None = None
        self._open: set[Connection] = set()
        self._has_written = False

    def lead_to(
        self, address: tuple[str, int], stores: Iterable[Store], *, scripted: bool = True, site: Site | None = None
    ) -> None:
        """Where a store is served beside the pages, the agent is told that there is no such page."""
        self._app = address
        self.hidden = HiddenRoutes(stores, scripted=scripted)
        if site:
            ours = {} if site.is_staging else {f"{name}:{self.port}": address for name in LOOPBACK_NAMES}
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
        since, drained = anyio.current_time(), set[Connection]()
        while waiting := self._open - drained:
            drained.add(connection := waiting.pop())
            if not await connection.drain(since):
                return False
        return True

    async def accept(self, browser: SocketStream) -> None:
        async with browser:
            if self._app:
                await self._carry(Connection(self.hidden, self.traffic), browser, self._app)

    async def accept_socks(self, browser: SocketStream) -> None:
        await self._serve_socks(Connection(self.hidden, self.traffic), browser)

    @asynccontextmanager
    async def serving(self, listener: SocketListener) -> AsyncIterator[None]:
        """Be the SOCKS proxy at this port too, for a browser context that outlives the rollout.

        On leaving it hangs up on that context, which to the app is the same as the context's closing.
        """
        taken: dict[Connection, tuple[socket.socket, float]] = {}
        accepting = anyio.CancelScope()

        async def serve(connection: Connection, browser: SocketStream) -> None:
            try:
                await self._serve_socks(connection, browser)
            finally:
                connection.used_or_closed.set()
                del taken[connection]

        async def accept() -> None:
            with accepting:
                while True:
                    browser, connection = await listener.accept(), Connection(self.hidden, self.traffic)
                    taken[connection] = browser.extra(SocketAttribute.raw_socket), anyio.current_time()
                    self._tasks.start_soon(serve, connection, browser)
                    if accepting.cancel_called:
                        hang_up()

        def hang_up() -> None:
            accepting.cancel()
            for raw, _ in taken.values():
                with suppress(OSError):
                    raw.shutdown(socket.SHUT_RDWR)

        self._tasks.start_soon(accept)
        try:
            yield
            # A write that the page has sent off may still be waiting for the SOCKS handshake.
            for connection, (_, since) in list(taken.items()):
                with anyio.CancelScope(deadline=since + FIRST_REQUEST_SECONDS):
                    await connection.used_or_closed.wait()
        finally:
            hang_up()

    async def _serve_socks(self, connection: Connection, browser: SocketStream) -> None:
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
                await self._carry(connection, stream, address)

    async def _carry(self, connection: Connection, browser: ByteStream, address: tuple[str, int]) -> None:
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
        port, socks_port = (one.extra(SocketAttribute.local_port) for one in (listener, socks_listener))
        proxy = AppProxy(port, socks_port, tasks)
        tasks.start_soon(listener.serve, proxy.accept)
        tasks.start_soon(socks_listener.serve, proxy.accept_socks)
        yield proxy
        tasks.cancel_scope.cancel()
