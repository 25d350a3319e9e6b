"""Where a rollout gets its driver from."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from readproof.workers.browser.chromium import open_chromium
from readproof.workers.driver import Driver
from readproof.workers.protocol import Start


class Surface(Protocol):
    def open(self, origin: str, entry_path: str) -> AbstractAsyncContextManager[Driver]:
        """One that shares nothing with any other, and can reach only the app at `origin`."""


class _FreshBrowsers:
    def __init__(self, start: Start) -> None:
        self._start = start

    @asynccontextmanager
    async def open(self, origin: str, entry_path: str) -> AsyncIterator[Driver]:
        async with (
            open_chromium(self._start.chromium, frames=self._start.kit.frames) as browser,
            browser.open(origin, entry_path) as driver,
        ):
            yield driver


@asynccontextmanager
async def open_surface(start: Start) -> AsyncIterator[Surface]:
    # Started for fresh browsers too, so that one which cannot start is found before any rollout.
    async with open_chromium(start.chromium, frames=start.kit.frames) as browser:
        if not start.kit.fresh_browser:
            yield browser
            return
    yield _FreshBrowsers(start)
