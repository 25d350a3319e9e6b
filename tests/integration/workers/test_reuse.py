"""What one rollout leaves in a browser, the next one must not see."""

import json
import threading
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest
from playwright.async_api import Error

from readproof.common.process.ports import reserved_port
from readproof.journal.steps import Back, Click, Hover
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.reuse import TabPool
from readproof.workers.sandbox.app import Site
from readproof.workers.sandbox.proxy import open_proxy

PAGE = """<!doctype html><button style="width:100%;height:300px" onclick="alert('?')">Ask</button>
<a href="/" target="_blank">Another tab</a>"""

PLANT = """async () => {
  document.cookie = "script=1; max-age=999";
  localStorage.left = sessionStorage.left = window.name = "left";
  await new Promise((done) => (indexedDB.open("left").onsuccess = done));
  await (await caches.open("left")).put("/left", new Response("left"));
  await (await navigator.storage.getDirectory()).getFileHandle("left", { create: true });
  await new Promise((held) => navigator.locks.request("left", () => new Promise(held)));
  await Promise.all([fetch("/cookie"), fetch("/cached").then((answer) => answer.text())]);
  const login = new XMLHttpRequest();
  login.open("GET", "/login", false, "left", "left");
  login.send();
  history.pushState("left", "", "/left");
  addEventListener("pagehide", () => {
    document.cookie = "leaving=1; max-age=999";
    window.name = "leaving";
    navigator.sendBeacon("/leaving");
  });
}"""

LOOK = """async (earlier) => ({
  cookies: (await (await fetch("/echo")).json()).Cookie ?? "",
  login: (await (await fetch("/echo")).json()).Authorization ?? "",
  local_storage: localStorage.length,
  session_storage: sessionStorage.length,
  name: window.name,
  databases: (await indexedDB.databases()).length,
  caches: (await caches.keys()).length,
  files: (await Array.fromAsync((await navigator.storage.getDirectory()).keys())).length,
  locks: (await navigator.locks.query()).held.length,
  http_cache: await fetch(`${earlier}/cached`, { mode: "no-cors", cache: "force-cache" }).then(() => true, () => false),
  service_workers: (await navigator.serviceWorker.getRegistrations()).length,
  history: history.length,
  permission: (await navigator.permissions.query({ name: "geolocation" })).state,
  hover: document.querySelectorAll(":hover").length,
})"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked.append(self.path)
        status, body, headers = 200, PAGE, {"Content-Type": "text/html"}
        match self.path:
            case "/echo":
                body = json.dumps(dict(self.headers))
            case "/cookie":
                headers["Set-Cookie"] = "server=1; HttpOnly; Max-Age=999"
            case "/cached":
                if self.server.asked.count("/cached") > 1:
                    self.close_connection = True
                    return
                headers["Cache-Control"] = "max-age=999"
            case "/login" if "Authorization" not in self.headers:
                status, headers["WWW-Authenticate"] = 401, "Basic"
            case "/isolated":
                headers |= {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
            case "/no-opener":
                headers["Cross-Origin-Opener-Policy"] = "same-origin"
            case "/worker.js":
                body, headers["Content-Type"] = (
                    "setInterval(() => cookieStore.set('worker', '1'), 5)",
                    "text/javascript",
                )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def app():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
async def rollout(chromium, app):
    """Opens the app behind a new proxy, at `port` or at one that has not been used."""
    pool, used = TabPool(chromium), set()

    @asynccontextmanager
    async def open_app(port=None, path="/"):
        while port is None:
            with reserved_port() as free:
                port = None if free in used else free
        used.add(port)
        async with open_proxy(port) as proxy:
            proxy.lead_to(app.server_address, (), site=Site(f"http://127.0.0.1:{app.server_port}", {}))
            target = AppTarget(proxy.origin, path, bool, aliases=tuple(proxy.aliases), serve_proxy=proxy.serving)
            async with pool.open(target) as driver:
                await driver.observe()
                yield driver, driver._tab.page, proxy
            assert await proxy.drain()

    yield open_app
    await pool.aclose()
    assert not chromium._browser.contexts


@pytest.mark.parametrize("case", ["another address", "the same address", "a service worker"])
async def test_the_next_rollout_sees_no_kind_of_state(rollout, app, case):
    async with rollout() as (driver, first, proxy):
        clean = await first.evaluate(LOOK, "http://127.0.0.1:1")
        await first.evaluate(PLANT)
        await first.context.grant_permissions(["geolocation"], origin=proxy.origin)
        await driver.act(Hover(1))
        if case == "a service worker":
            await first.evaluate(
                "navigator.serviceWorker.register('/worker.js').then(() => navigator.serviceWorker.ready)"
            )
        planted = await first.evaluate(LOOK, proxy.origin)
    unplanted = {kind for kind in clean if planted[kind] == clean[kind]}
    assert unplanted == (set() if case == "a service worker" else {"service_workers"})

    async with rollout(proxy.port if case == "the same address" else None) as (driver, second, _):
        assert (second is first) == (case == "another address")
        assert await second.evaluate(LOOK, proxy.origin) == clean
        assert (await driver.act(Back())).error == "there is no earlier page"
    if second is first:
        assert "/leaving" not in app.asked


@pytest.mark.parametrize("control", [1, 2], ids=["a dialog", "a second tab"])
async def test_a_tab_that_clearing_would_not_restore_is_closed(rollout, control):
    async with rollout() as (driver, first, _):
        await driver.act(Click(control))
    assert first.is_closed()


async def test_a_page_that_will_not_be_left_is_closed(rollout):
    async with rollout() as (_, first, _):
        await first.evaluate("addEventListener('pagehide', () => { for (;;); })")
    async with rollout() as (driver, second, _):
        assert second is not first
        assert (await driver.observe()).controls[0].name == "Ask"


@pytest.mark.parametrize(("path", "is_reused"), [("/isolated", False), ("/no-opener", True)])
async def test_a_page_that_is_slow_to_leave_sets_no_cookie_for_the_next(rollout, path, is_reused):
    """Chromium does not wait for a page that it leaves behind in another process, as it does an isolated one."""
    pause = "for (const began = Date.now(); Date.now() < began + 20; );"
    slow = f"for (let n = 0; n < 20; n++) {{ {pause} document.cookie = 'late=1' }}"
    async with rollout(path=path) as (_, first, _):
        await first.evaluate(f"addEventListener('pagehide', () => {{ {slow} }})")
    async with rollout() as (_, second, _):
        assert (await second.context.cookies(), second is first) == ([], is_reused)


async def test_a_tab_that_had_a_web_worker_is_closed(rollout):
    """The worker outlives its page for a moment, and the next screen would name its requests as blocked."""
    async with rollout() as (_, first, _), first.expect_worker():
        await first.evaluate("void new Worker(URL.createObjectURL(new Blob([])))")
    assert first.is_closed()


async def test_a_tab_that_crashed_while_it_was_idle_is_not_passed_on(rollout):
    async with rollout() as (_, first, _):
        session = await first.context.new_cdp_session(first)

    async def crash():
        with suppress(Error):
            await session.send("Page.crash")

    async with anyio.create_task_group() as tasks:
        async with first.expect_event("crash"):
            tasks.start_soon(crash)
        tasks.cancel_scope.cancel()
    async with rollout() as (driver, second, _):
        assert second is not first
        assert (await driver.observe()).controls[0].name == "Ask"


async def test_a_cancelled_rollout_leaves_no_tab(rollout):
    with anyio.CancelScope() as scope:
        async with rollout() as (_, page, _):
            scope.cancel()
            await anyio.sleep_forever()
    assert page.is_closed()


async def test_a_write_that_was_sent_off_last_reaches_the_app(rollout, app):
    async with rollout() as (driver, page, _):
        await page.evaluate("[1, 2, 3, 4].forEach(() => navigator.sendBeacon('/last'))")
        await driver.observe()
    assert app.asked.count("/last") == 4
