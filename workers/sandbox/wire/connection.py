"""Carrying one connection between a browser and an app, and waiting for the response that the app still owes."""

import ssl
from contextlib import suppress

import anyio
import h11
from anyio.abc import ByteStream

from readproof.common.rpc import CLOSED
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


class Connection:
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
        self.used_or_closed = anyio.Event()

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
        self.used_or_closed.set()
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
