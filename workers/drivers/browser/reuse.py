"""Passing a cleared tab on to the next rollout, which spares it a new context and a cold page process.

A browser keeps nearly all state by origin, port included: storage, databases, caches, service workers, permissions
and logins. So a tab goes only to an instance whose addresses it has never been able to reach. `Tab.clear` removes the
rest.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import SocketAttribute, SocketListener
from playwright.async_api import BrowserContext, Error

from readproof.common.process.ports import HOST
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.chromium import NO_BYPASS, Chromium
from readproof.workers.drivers.browser.page import PageDriver
from readproof.workers.drivers.browser.tab import Tab

# A used page process is larger than a new one. With more rollouts in flight, memory runs out before the processor does.
MOST_IN_FLIGHT = 8
# What earlier origins stored is out of reach, but it takes memory until the context closes.
ROLLOUTS_PER_CONTEXT = 50
CLEAR_SECONDS = 3


@dataclass
class _Context:
    """A browser context with its own port for a proxy, since Chromium cannot be given another later."""

    context: BrowserContext
    listener: SocketListener
    resources: AsyncExitStack
    tab: Tab | None = None
    rollouts: int = 0
    addresses: set[str] = field(default_factory=set)

    def can_serve(self, target: AppTarget) -> bool:
        """The last page could still open a tab or start a service worker while it was being left."""
        is_bare = len(self.context.pages) == 1 and not self.context.service_workers
        has_crashed = self.tab is not None and self.tab.crashed
        return is_bare and not has_crashed and self.addresses.isdisjoint(target.aliases)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.resources.aclose()


class TabPool:
    """The cleared tabs of one browser, each in a context of its own."""

    def __init__(self, browser: Chromium) -> None:
        self._browser = browser
        self._idle: list[_Context] = []
        self._in_flight = 0

    @asynccontextmanager
    async def open(self, target: AppTarget) -> AsyncIterator[PageDriver]:
        assert target.serve_proxy is not None
        self._in_flight += 1
        try:
            held, is_cleared = await self._take(target), False
            try:
                async with target.serve_proxy(held.listener):
                    driver = PageDriver(held.context, target, self._browser.spec, tab=held.tab)
                    await driver.enter()
                    yield driver
                # Only now that the app is out of reach, since a page that is left can send a last write.
                is_cleared = await self._clear(held, driver)
            finally:
                if is_cleared:
                    self._idle.append(held)
                else:
                    await held.aclose()
        finally:
            self._in_flight -= 1

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def _take(self, target: AppTarget) -> _Context:
        held = self._idle.pop() if self._idle else None
        if held and not held.can_serve(target):
            await held.aclose()
            held = None
        held = held or await self._new(target)
        held.addresses.update(target.aliases)
        held.rollouts += 1
        return held

    async def _new(self, target: AppTarget) -> _Context:
        async with AsyncExitStack() as resources:
            listener = (await anyio.create_tcp_listener(local_host=HOST)).listeners[0]
            await resources.enter_async_context(listener)
            assert isinstance(listener, SocketListener)
            proxy = f"socks5://{HOST}:{listener.extra(SocketAttribute.local_port)}"
            context = await resources.enter_async_context(self._browser.open_context(target, proxy, NO_BYPASS))
            kept = resources.pop_all()
        return _Context(context, listener, kept)

    async def _clear(self, held: _Context, driver: PageDriver) -> bool:
        held.tab = driver.release()
        if held.tab is None or held.rollouts >= ROLLOUTS_PER_CONTEXT or self._in_flight > MOST_IN_FLIGHT:
            return False
        try:
            with anyio.fail_after(CLEAR_SECONDS):
                is_cleared = await held.tab.clear()
        except* (Error, TimeoutError):
            is_cleared = False
        return is_cleared
