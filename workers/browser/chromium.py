"""A warm browser that hands out fresh contexts, each able to reach one origin."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
from playwright.async_api import Browser, Error, Playwright

from readproof.scorer.errors import InputError, PlatformError, describe
from readproof.workers.browser.page import PAGE_SCRIPT, PageDriver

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
    def __init__(self, browser: Browser) -> None:
        self._browser = browser
        # Every other origin is sent to this port. It is ours, and it refuses, since it never listens.
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))

    @classmethod
    async def launch(cls, playwright: Playwright, path: str, *, frames: bool) -> "Chromium":
        arguments = _ARGUMENTS if frames else _ARGUMENTS + _WITHOUT_FRAMES
        try:
            return cls(await playwright.chromium.launch(executable_path=path, args=arguments))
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

    async def close(self) -> None:
        self._dead_end.close()
        await self._browser.close()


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
