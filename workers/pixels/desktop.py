"""The app's own desktop program, on a display of its own for each rollout, seen directly or through RDP."""

import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil

from readproof.workers.apps import OwnApp
from readproof.workers.commands import arguments
from readproof.workers.driver import Target
from readproof.workers.pixels.display import Display, open_display, until
from readproof.workers.pixels.hands import Hands
from readproof.workers.pixels.rdp import through_rdp
from readproof.workers.protocol import Kit

QUIET_SECONDS = {"desktop": 0.3, "rdp": 0.6}


class Desktops:
    def __init__(self, kit: Kit) -> None:
        self._kit = kit

    @asynccontextmanager
    async def open(self, target: Target) -> AsyncIterator[Hands]:
        app = self._kit.app
        assert app.client is not None
        values = {"python": sys.executable, "url": target.url, "here": app.here if isinstance(app, OwnApp) else ""}
        async with AsyncExitStack() as stack:
            folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="desktop-", ignore_cleanup_errors=True))
            )
            display, server = await stack.enter_async_context(open_display(folder / "app"))
            client = await stack.enter_async_context(display.show(arguments(app.client, values)))
            programs = {"the display": server, "the app's client": client}
            await until("the app's client", client, lambda: _is_drawn(display))
            seen = display
            if self._kit.surface == "rdp":
                seen, more = await stack.enter_async_context(through_rdp(display, folder))
                programs |= more
                await until("the RDP client", more["the RDP client"], lambda: _is_drawn(seen))
            family = client.family
            yield Hands(seen, programs, lambda: target.busy() or _runs(family), QUIET_SECONDS[self._kit.surface])


def _is_drawn(display: Display) -> bool:
    pixels = display.pixels()
    return bool((pixels != pixels[0, 0]).any())


def _runs(family: set[psutil.Process]) -> bool:
    """Also while it only waits for a core, so that a busy machine does not pass for a finished screen."""
    with suppress(psutil.Error):
        return any(process.status() == psutil.STATUS_RUNNING for process in family)
    return False
