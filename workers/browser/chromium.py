"""A warm browser that hands out fresh contexts, each able to reach one origin."""

import re
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
from playwright.async_api import Browser, Error, Playwright

from readproof.scorer.errors import InputError, PlatformError, describe
from readproof.workers.browser.page import PAGE_SCRIPT, PageDriver
from readproof.workers.kept import Kept, last_lines
from readproof.workers.screen import Screen

CONTEXT_SECONDS = 20

# Chromium keeps only the last of a repeated switch, so these restate the entries of Playwright's own
# lists that we rely on.
_ARGUMENTS = (
    # WebRTC's UDP would otherwise go around the proxy that confines a context.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # The same for every context, so they are set once here rather than emulated in each.
    "--window-size=1280,720",
    "--lang=en-US",
    "--accept-lang=en-US",
    # Fewer processes for each short-lived page to talk to.
    "--disable-gpu",
    "--in-process-gpu",
    "--enable-features=CDPScreenshotNewSurface,NetworkServiceInProcess2",
    "--disable-features="
    + ",".join(
        (
            # A new frame host for each page, and a spare renderer that a fresh context can never use.
            "RenderDocument",
            "SpareRendererForSitePerProcess",
            "AvoidUnnecessaryBeforeUnloadCheckSync",
            "DestroyProfileOnBrowserClose",
            "HttpsUpgrades",
            "MediaRouter",
            "NetworkTimeServiceQuerying",
            "OptimizationHints",
            "PaintHolding",
            "PreconnectToSearch",
        )
    ),
)
# With these Chromium lays pages out but draws no frame, which saves a quarter of a rollout's work.
# There are then no screenshots, animations or scroll events either.
_WITHOUT_FRAMES = ("--disable-threaded-compositing", "--disable-threaded-animation")


class Chromium:
    def __init__(self, playwright: Playwright, path: str, browser: Browser) -> None:
        self._playwright = playwright
        self._path = path
        self._browser = browser
        # Every other origin is sent to this port. It is ours, and it refuses, since it never listens.
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))

    @classmethod
    async def launch(cls, playwright: Playwright, path: str, *, frames: bool) -> "Chromium":
        arguments = _ARGUMENTS if frames else _ARGUMENTS + _WITHOUT_FRAMES
        try:
            return cls(playwright, path, await playwright.chromium.launch(executable_path=path, args=arguments))
        except Error as error:
            said = [line.partition("[err]")[2] for line in error.message.splitlines() if "[err]" in line]
            cause = said[0].strip() if said else describe(error)
            raise InputError(f"the browser at {path} did not start: {cause}") from None

    @asynccontextmanager
    async def open(self, origin: str, entry_path: str) -> AsyncIterator[PageDriver]:
        with _shielded("open"):
            context = await self._browser.new_context(
                proxy={
                    "server": f"http://127.0.0.1:{self._dead_end.getsockname()[1]}",
                    # Playwright puts `<-loopback>` first, which ends Chromium's exemption of loopback.
                    "bypass": origin.removeprefix("http://"),
                },
                no_viewport=True,
                accept_downloads=False,
            )
        try:
            with _shielded("prepare"):
                driver = PageDriver(context, await context.new_page(), origin)
                # After the page, whose first, blank document has no use for it.
                await context.add_init_script(PAGE_SCRIPT)
            await driver.enter(entry_path)
            yield driver
        finally:
            with _shielded("close"):
                await context.close()

    @asynccontextmanager
    async def lend(self, origin: str, entry_path: str) -> AsyncIterator["Loan"]:
        """A browser of its own for an outside agent, open at the app. Every context in it is held to the origin."""
        with tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True) as profile:
            command = (
                *(self._path, *_ARGUMENTS, "--headless", "--no-sandbox", "--no-first-run", "--disable-dev-shm-usage"),
                *("--remote-debugging-port=0", f"--user-data-dir={profile}"),
                f"--proxy-server=http://127.0.0.1:{self._dead_end.getsockname()[1]}",
                f"--proxy-bypass-list=<-loopback>;{origin.removeprefix('http://')}",
                origin + entry_path,
            )
            async with Kept(command, Path(profile), {}) as kept:
                with _shielded("open"):
                    while not (found := re.search(r"DevTools listening on ws://(\S+?)/", kept.output())):
                        if kept.exit_code is not None:
                            raise PlatformError(f"the agent's browser did not start: {last_lines(kept.output(), 1)}")
                        await anyio.sleep(0.02)
                yield Loan(self._playwright, kept, f"http://{found[1]}", origin)

    async def close(self) -> None:
        self._dead_end.close()
        await self._browser.close()


class Loan:
    def __init__(self, playwright: Playwright, kept: Kept, endpoint: str, origin: str) -> None:
        self.endpoint = endpoint
        self._playwright = playwright
        self._kept = kept
        self._origin = origin

    async def last_look(self, *, photograph: bool) -> tuple[Screen, bytes | None]:
        """The agent may have closed its pages or the browser, which is no fault. A crash is one."""
        if self._kept.exit_code:
            raise PlatformError(f"the agent's browser ended with {self._kept.exit_code}")
        with suppress(Error, PlatformError, IndexError), anyio.move_on_after(CONTEXT_SECONDS):
            context = (await self._playwright.chromium.connect_over_cdp(self.endpoint)).contexts[0]
            driver = PageDriver(context, context.pages[-1], self._origin)
            return await driver.look(), await driver.screenshot() if photograph else None
        return Screen("", "", "The agent left no page open."), None


@contextmanager
def _shielded(verb: str) -> Iterator[None]:
    """A cancelled `new_context` leaves an orphan, and after a cancelled `close` a second does nothing."""
    try:
        with anyio.fail_after(CONTEXT_SECONDS, shield=True):
            yield
    except TimeoutError:
        raise PlatformError(f"the browser did not {verb} a context in {CONTEXT_SECONDS} seconds") from None
    except Error as error:
        raise PlatformError(f"the browser could not {verb} a context: {describe(error)}") from None
