"""The browser that a program drives over the DevTools protocol, as we see it."""

from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
import msgspec

from readproof.common.errors import PlatformError
from readproof.common.process.managed import ManagedProcess
from readproof.journal.screen import Screen
from readproof.journal.steps import PageAction
from readproof.workers.drivers.browser.devtools import BROWSER, CommandRefused, DevTools, Message
from readproof.workers.drivers.browser.page import PageDriver
from readproof.workers.drivers.browser.tab import PAGE_SCRIPT

LOOK_SECONDS = 15
PICTURE_SECONDS = 5

_PAGES = [{"type": "page"}]
_OBSERVE = f"{PAGE_SCRIPT}; window[Symbol.for('readproof')]('observe', [])"


class _Observation(msgspec.Struct, frozen=True):
    """The part of a page's answer that an onlooker needs."""

    screen: Screen


class CdpBrowser:
    """An onlooker at a program's browser. Until `take_over`, it changes nothing that a page or the program can notice.

    The program may close its pages or the browser at any time, which is no fault.
    """

    def __init__(self, devtools: DevTools, process: ManagedProcess, app_url: str, cdp_url: str) -> None:
        self.env = {"READPROOF_APP_URL": app_url, "READPROOF_CDP_URL": cdp_url}
        self._devtools = devtools
        self._process = process
        # The address of each open page, in the order in which they last moved.
        self._pages: dict[str, str] = {}
        self._opened = anyio.Event()
        self._driver: PageDriver | None = None
        self._attaching: list[Message] | None = None
        devtools.listeners[BROWSER] = self._on_event
        devtools.post(BROWSER, "Target.setDiscoverTargets", discover=True, filter=_PAGES)

    async def observe(self) -> Screen:
        with suppress(PlatformError), anyio.move_on_after(LOOK_SECONDS):
            await self._opened.wait()
            while self._pages:
                # It is refused when the page gives way to the next.
                with suppress(CommandRefused):
                    return await self._read()
                await anyio.sleep(0.05)
        return Screen("", "", "The agent left no page open.")

    async def screenshot(self) -> bytes | None:
        with suppress(PlatformError, CommandRefused), anyio.move_on_after(PICTURE_SECONDS):
            async with self._attached() as call:
                return b64decode((await call("Page.captureScreenshot", optimizeForSpeed=True))["data"])
        return None

    async def act(self, action: PageAction) -> Screen:
        return await (await self.take_over()).act(action)

    async def check_alive(self) -> None:
        if code := self._process.exit_code:
            raise PlatformError(f"the agent's browser ended with {code}")

    async def take_over(self) -> PageDriver:
        """A driver for its pages, which starts at the one that the program used last."""
        if self._driver:
            return self._driver
        await self.observe()
        self._devtools.post(BROWSER, "Browser.setDownloadBehavior", behavior="deny")
        attaching: list[Message] = []
        self._attaching = attaching
        options = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True, "filter": _PAGES}
        await self._devtools.call(BROWSER, "Target.setAutoAttach", **options)
        self._attaching, self._driver = None, PageDriver(self._devtools)
        by_page = {attached["targetInfo"]["targetId"]: attached for attached in attaching}
        for page in self._latest_last():
            if page in by_page:
                self._driver.adopt(by_page[page])
        return self._driver

    async def _read(self) -> Screen:
        async with self._attached() as call:
            frame = (await call("Page.getFrameTree"))["frameTree"]["frame"]
            # A world of its own shares the document with the page's scripts, and nothing else.
            world = await call("Page.createIsolatedWorld", frameId=frame["id"], worldName="readproof")
            options = {"contextId": world["executionContextId"], "awaitPromise": True, "returnByValue": True}
            text = (await call("Runtime.evaluate", expression=_OBSERVE, **options))["result"].get("value")
        if not isinstance(text, str):
            return Screen("", "", "The page could not be read.")
        return msgspec.json.decode(text, type=_Observation).screen

    @asynccontextmanager
    async def _attached(self) -> AsyncIterator[Callable[..., Awaitable[Message]]]:
        if not self._pages:
            raise CommandRefused("no page is open")
        options = {"targetId": self._latest_last()[-1], "flatten": True}
        session = (await self._devtools.call(BROWSER, "Target.attachToTarget", **options))["sessionId"]
        try:
            yield partial(self._devtools.call, session)
        finally:
            self._devtools.post(BROWSER, "Target.detachFromTarget", sessionId=session)

    def _latest_last(self) -> list[str]:
        return sorted(self._pages, key=lambda page: self._pages[page].startswith("http"))

    def _on_event(self, event: str, params: Message) -> None:
        match event:
            case "Target.targetCreated" | "Target.targetInfoChanged":
                page, url = params["targetInfo"]["targetId"], params["targetInfo"]["url"]
                if self._pages.get(page) != url:
                    self._pages.pop(page, None)
                    self._pages[page] = url
                if url.startswith("http"):
                    self._opened.set()
            case "Target.targetDestroyed":
                self._pages.pop(params["targetId"], None)
            case "Target.attachedToTarget" if self._attaching is not None:
                self._attaching.append(params)
            # Only a new tab waits. Our own looks attach too.
            case "Target.attachedToTarget" if self._driver and params["waitingForDebugger"]:
                self._driver.adopt(params)
            case "Target.detachedFromTarget":
                self._devtools.abandon(params["sessionId"], CommandRefused("the tab has closed"))
                if self._driver:
                    self._driver.note_closed(params["sessionId"])
