"""The proxy between a raw client and a server whose every byte the test chooses."""

from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteStream

from readproof.scorer.stores.http import HttpStore
from readproof.workers.sandbox.proxy import open_proxy
from readproof.workers.sandbox.wire import connection

POST = b"POST /save HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi"
GET = b"GET /page HTTP/1.1\r\nHost: a\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: 2\r\n\r\nok"
EVENTS = OK + b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
OWN = b"Sec-Fetch-Site: same-origin\r\nSec-Fetch-Mode: cors\r\n"
LINK = b"Sec-Fetch-Site: same-origin\r\nSec-Fetch-Mode: navigate\r\n"


@asynccontextmanager
async def joined(*stores, scripted=True):
    """The proxy, and the browser's and the app's ends of one connection through it."""
    with anyio.fail_after(60):
        async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, open_proxy() as proxy:
            proxy.lead_to(("127.0.0.1", listener.extra(SocketAttribute.local_port)), stores, scripted=scripted)
            browser = await anyio.connect_tcp("127.0.0.1", int(proxy.origin.rpartition(":")[2]))
            async with browser, await listener.listeners[0].accept() as app:
                yield proxy, BufferedByteStream(browser), BufferedByteStream(app)


async def passes(data, sender, receiver):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sender.send, data)
        assert await receiver.receive_exactly(len(data)) == data


@pytest.fixture
def patience(monkeypatch):
    """Sets the three limits. By default, only what is taken for a write is waited for."""

    def set_limits(read=0, linger=600, write=600):
        for name, seconds in {"READ": read, "LINGER": linger, "WRITE": write}.items():
            monkeypatch.setattr(connection, f"{name}_SECONDS", seconds)

    set_limits()
    return set_limits


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        (OK + b"Content-Length: 4\r\n\r\nha", b"lf"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", b"0\r\nA-Trailer: 1\r\n\r\n"),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", WHOLE),
        (EVENTS, b"0\r\n\r\n"),
        (b"HTTP/1.0 200 OK\r\n\r\nso far", None),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", None),
        (OK + b"Not a header\r\nBad Name: 1\r\nContent-Length: 2\r\n\r\n", None),
    ],
)
async def test_a_write_is_waited_for_until_its_response_ends(patience, start, rest):
    async def drain():
        drained.append(await proxy.drain())

    drained = []
    async with joined() as (proxy, browser, app):
        # Earlier exchanges on the same connection, whose responses have no body whatever their headers say.
        for request, response in (
            (b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n", OK + b"Content-Length: 9\r\n\r\n"),
            (GET, b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"),
            (POST, start),
        ):
            await passes(request, browser, app)
            await passes(response, app, browser)
        await browser.aclose()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(drain)
            await anyio.wait_all_tasks_blocked()
            assert drained == []
            await (app.send(rest) if rest else app.aclose())
        assert drained == [True]
        assert proxy.has_written


@pytest.mark.parametrize(("headers", "sent"), [(OWN, len(WHOLE) - 1), (LINK, 0)])
async def test_a_read_that_is_no_long_poll_is_waited_for(patience, headers, sent):
    async with joined() as (proxy, browser, app):
        await passes(GET[:-2] + headers + b"\r\n", browser, app)
        await passes(WHOLE[:sent], app, browser)
        await browser.send_eof()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(proxy.drain)
            await anyio.wait_all_tasks_blocked()
            assert any(task.name.endswith("drain") for task in anyio.get_running_tasks())
            await passes(WHOLE[sent:], app, browser)


@pytest.mark.parametrize(
    ("request_", "response", "finished"),
    [(GET, b"", True), (GET, EVENTS, True), (POST, EVENTS, True), (POST, b"", False), (POST, WHOLE[:-1], False)],
)
async def test_only_an_unfinished_write_is_an_error_past_the_limits(patience, request_, response, finished):
    patience(linger=0, write=0)
    async with joined() as (proxy, browser, app):
        await passes(request_, browser, app)
        if response:
            await passes(response, app, browser)
        await browser.aclose()
        assert await proxy.drain() is finished


@pytest.mark.parametrize(
    ("request_", "response", "write_seconds"),
    [
        (POST, b"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n", 600),
        (POST, OK + b"Transfer-Encoding: identity\r\n\r\nok", 600),
        (POST[:-1], b"", 600),
        (POST, OK + b"Transfer-Encoding: chunked\r\n\r\n2\nok\n0\n\n", 0),
    ],
)
async def test_an_app_that_waits_for_more_is_told_that_none_will_come(patience, request_, response, write_seconds):
    async def close_at_the_end():
        assert [data async for data in app] == []
        await app.aclose()

    patience(read=1, linger=0, write=write_seconds)
    async with joined() as (proxy, browser, app), anyio.create_task_group() as tasks:
        await passes(request_, browser, app)
        if response:
            await passes(response, app, browser)
        await browser.aclose()
        tasks.start_soon(close_at_the_end)
        assert await proxy.drain()


async def test_a_large_upload_and_a_websocket_pass_unchanged():
    body = b"GET /db HTTP/1.1\r\nHost: a\r\n\r\n" * 300_000
    async with joined(HttpStore("http://app/db")) as (proxy, browser, app):
        await passes(b"PUT /file HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body), browser, app)
        await passes(WHOLE, app, browser)
        await passes(b"GET /ws HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", browser, app)
        await passes(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n\x81\x02hi", app, browser)
        await passes(b"\x81\x80\0\0\0\0", browser, app)
        assert not proxy.is_waiting()


@pytest.mark.parametrize(
    ("start", "headers", "public", "scripted", "reaches"),
    [
        (b"POST /api/visits", OWN, None, True, True),
        (b"POST /api/visits", LINK, None, False, True),
        (b"GET /api/visits?page=2", OWN, None, False, True),
        (b"GET /api/visits/3", b"", False, True, True),
        (b"GET /api/visits", b"", True, True, True),
        (b"GET /api/visits", OWN, None, True, False),
        (b"GET /api/visits", LINK, None, False, False),
        (b"POST /api/visits", b"", None, True, False),
        (b"POST /api/visits", OWN, False, False, False),
        (b"GET //API/./%76isits/", b"", None, True, False),
        (b"GET http://app/api/visits", b"", None, True, False),
    ],
)
async def test_who_reaches_a_store_that_is_a_route(start, headers, public, scripted, reaches):
    request = start + b" HTTP/1.1\r\nHost: a\r\n" + headers + b"\r\n"
    async with joined(HttpStore("http://app/api/visits", public=public), scripted=scripted) as (proxy, browser, app):
        # In two pieces, the first of which shares a packet with another request.
        await browser.send(GET + request[:9])
        assert await app.receive_exactly(len(GET)) == GET
        await passes(WHOLE, app, browser)
        await browser.send(request[9:])
        if reaches:
            assert await app.receive_exactly(len(request)) == request
        else:
            assert (await browser.receive()).startswith(b"HTTP/1.1 404")
            assert [data async for data in app] == []
        assert proxy.hidden.refused == (set() if reaches or public is False else {"/api/visits"})
