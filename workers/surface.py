"""Where a rollout gets its driver from."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Protocol

import anyio

from readproof.workers.browser.chromium import Chromium, open_chromium
from readproof.workers.driver import Driver, Target
from readproof.workers.pixels.driver import PixelDriver
from readproof.workers.protocol import Start


class Surface(Protocol):
    def open(self, target: Target) -> AbstractAsyncContextManager[Driver]:
        """One that shares nothing with any other."""


class _Contexts:
    def __init__(self, browser: Chromium) -> None:
        self._browser = browser

    def open(self, target: Target) -> AbstractAsyncContextManager[Driver]:
        return self._browser.open(target.origin, target.entry_path)


class _FreshBrowsers:
    def __init__(self, start: Start) -> None:
        self._start = start

    @asynccontextmanager
    async def open(self, target: Target) -> AsyncIterator[Driver]:
        async with (
            open_chromium(self._start.chromium, frames=self._start.kit.frames) as browser,
            _Contexts(browser).open(target) as driver,
        ):
            yield driver


class _AsPixels:
    def __init__(self, surface: Surface) -> None:
        # Imported here, as the desktop is below, since both need the `ocr` extra.
        from readproof.workers.pixels.ocr import Reader

        self._surface = surface
        self._reader = Reader()

    @asynccontextmanager
    async def open(self, target: Target) -> AsyncIterator[Driver]:
        async with self._surface.open(target) as hands:
            yield PixelDriver(hands, self._reader)


@asynccontextmanager
async def open_surface(start: Start) -> AsyncIterator[Surface]:
    surface: Surface
    async with AsyncExitStack() as stack:
        if start.kit.on_desktop:
            from readproof.workers.pixels.desktop import Desktops

            surface = Desktops(start.kit)
        else:
            # Started for fresh browsers too, so that one which cannot start is found before any rollout.
            surface = _Contexts(await stack.enter_async_context(open_chromium(start.chromium, frames=start.kit.frames)))
            if start.kit.fresh_browser:
                await stack.aclose()
                surface = _FreshBrowsers(start)
        yield surface if start.kit.surface == "dom" else await anyio.to_thread.run_sync(_AsPixels, surface)
