"""A warm browser that hands out fresh contexts, each able to reach one origin."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import anyio

from readproof.common.errors import PlatformError
from readproof.journal.screen import Screen
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.devtools import BROWSER, CommandRefused, DevTools, Message
from readproof.workers.drivers.browser.page import PageDriver
from readproof.workers.drivers.browser.process import BrowserProcess, launch

CONTEXT_SECONDS = 20


class Chromium:
    """A warm browser, which opens a fresh context for each rollout."""

    def __init__(self, devtools: DevTools, dead_end: str) -> None:
        self._devtools = devtools
        self._dead_end = dead_end
        self._drivers: dict[str, PageDriver] = {}
        devtools.listeners[BROWSER] = self._on_event
        # A new tab waits until its driver has put our script into it.
        options = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True, "filter": [{"type": "page"}]}
        devtools.post(BROWSER, "Target.setAutoAttach", **options)

    @asynccontextmanager
    async def open(self, origin: str, entry_path: str) -> AsyncIterator[PageDriver]:
        with _shielded("open"):
            proxy = {"proxyServer": self._dead_end, "proxyBypassList": _only(origin)}
            context = await self._devtools.call(BROWSER, "Target.createBrowserContext", **proxy)
        driver = self._drivers[context["browserContextId"]] = PageDriver(self._devtools)
        try:
            self._devtools.post(BROWSER, "Browser.setDownloadBehavior", behavior="deny", **context)
            with _shielded("prepare"):
                await self._devtools.call(BROWSER, "Target.createTarget", url="about:blank", **context)
            await driver.enter(origin + entry_path)
            yield driver
        finally:
            driver.forget_tabs()
            del self._drivers[context["browserContextId"]]
            with _shielded("close"):
                await self._devtools.call(BROWSER, "Target.disposeBrowserContext", **context)

    def _on_event(self, event: str, params: Message) -> None:
        if event == "Target.attachedToTarget":
            if driver := self._drivers.get(params["targetInfo"].get("browserContextId")):
                driver.adopt(params)
        elif event == "Target.detachedFromTarget":
            for driver in self._drivers.values():
                driver.note_closed(params["sessionId"])


@asynccontextmanager
async def open_chromium(path: str, *, frames: bool) -> AsyncIterator[Chromium]:
    with _dead_end() as dead_end:
        async with launch(path, ["--no-startup-window"], frames=frames) as process:
            yield Chromium(process.devtools, dead_end)


class CdpBrowser(PageDriver):
    """A browser that an external agent drives over the DevTools protocol. We only observe the page that it leaves."""

    def __init__(self, browser: BrowserProcess, app_url: str, cdp_url: str) -> None:
        super().__init__(browser.devtools)
        self.env = {"READPROOF_APP_URL": app_url, "READPROOF_CDP_URL": cdp_url}
        self._process = browser.process

    async def observe(self) -> Screen:
        """The agent may have closed its pages or the browser, which is no fault."""
        call = partial(self._devtools.call, BROWSER)
        with suppress(CommandRefused, PlatformError, IndexError), anyio.move_on_after(CONTEXT_SECONDS):
            pages = (await call("Target.getTargets", filter=[{"type": "page"}]))["targetInfos"]
            page = sorted(pages, key=lambda page: page["url"].startswith("http"))[-1]
            attached = await call("Target.attachToTarget", targetId=page["targetId"], flatten=True)
            self.adopt(attached | {"targetInfo": page})
            return await super().observe()
        self.forget_tabs()
        return Screen("", "", "The agent left no page open.")

    async def screenshot(self) -> bytes | None:
        with suppress(PlatformError):
            return await super().screenshot()
        return None

    async def check_alive(self) -> None:
        if code := self._process.exit_code:
            raise PlatformError(f"the agent's browser ended with {code}")


@asynccontextmanager
async def open_cdp_browser(path: str, target: AppTarget) -> AsyncIterator[CdpBrowser]:
    """It is open at the app, and every context in it is held to the app's origin."""
    with _dead_end() as dead_end:
        confined = (f"--proxy-server={dead_end}", f"--proxy-bypass-list={_only(target.origin)}")
        async with launch(path, ["--remote-debugging-port=0", *confined, target.url], frames=True) as browser:
            file = browser.profile / "DevToolsActivePort"
            with _shielded("open"):
                while not file.exists() or "\n" not in file.read_text():  # noqa: ASYNC110
                    await anyio.sleep(0.02)
            yield CdpBrowser(browser, target.url, f"http://127.0.0.1:{file.read_text().split()[0]}")


@contextmanager
def _dead_end() -> Iterator[str]:
    """The proxy for every other origin. The port is ours, and it refuses, since it never listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def _only(origin: str) -> str:
    """`<-loopback>` ends Chromium's exemption of loopback from proxies."""
    return f"<-loopback>;{origin.removeprefix('http://')}"


@contextmanager
def _shielded(verb: str) -> Iterator[None]:
    """A context whose opening or closing is cancelled would stay in the browser as an orphan."""
    try:
        with anyio.fail_after(CONTEXT_SECONDS, shield=True):
            yield
    except TimeoutError:
        raise PlatformError(f"the browser did not {verb} a context in {CONTEXT_SECONDS} seconds") from None
    except CommandRefused as error:
        raise PlatformError(f"the browser could not {verb} a context: {error}") from None
