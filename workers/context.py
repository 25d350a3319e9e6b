"""Where a rollout gets its driver from."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Protocol

import anyio

from readproof.common.secrets import Secrets
from readproof.workers.drivers.base import AppTarget, Driver
from readproof.workers.drivers.browser.chromium import Chromium, open_chromium
from readproof.workers.drivers.pixels.driver import PixelDriver
from readproof.workers.protocol import Containers, Start
from readproof.workers.sandbox.app import App, ForkedApp, Sandbox
from readproof.workers.sandbox.process import ProcessSandbox


class Surface(Protocol):
    def open(self, target: AppTarget) -> AbstractAsyncContextManager[Driver]:
        """One that shares nothing with any other."""


class _Contexts:
    def __init__(self, browser: Chromium) -> None:
        self._browser = browser

    def open(self, target: AppTarget) -> AbstractAsyncContextManager[Driver]:
        return self._browser.open(target.origin, target.entry_path)


class _FreshBrowsers:
    def __init__(self, start: Start) -> None:
        self._start = start

    @asynccontextmanager
    async def open(self, target: AppTarget) -> AsyncIterator[Driver]:
        async with (
            open_chromium(self._start.chromium, frames=self._start.kit.frames) as browser,
            _Contexts(browser).open(target) as driver,
        ):
            yield driver


class _AsPixels:
    def __init__(self, surface: Surface) -> None:
        # Imported here, as the desktop is below, since both need the `ocr` extra.
        from readproof.workers.drivers.pixels.ocr import Reader

        self._surface = surface
        self._reader = Reader()

    @asynccontextmanager
    async def open(self, target: AppTarget) -> AsyncIterator[Driver]:
        async with self._surface.open(target) as hands:
            yield PixelDriver(hands, self._reader)


@asynccontextmanager
async def open_surface(start: Start) -> AsyncIterator[Surface]:
    surface: Surface
    async with AsyncExitStack() as stack:
        if start.kit.on_desktop:
            from readproof.workers.drivers.desktop.session import Desktops

            surface = Desktops(start.kit)
        else:
            # Started for fresh browsers too, so that one which cannot start is found before any rollout.
            surface = _Contexts(await stack.enter_async_context(open_chromium(start.chromium, frames=start.kit.frames)))
            if start.kit.fresh_browser:
                await stack.aclose()
                surface = _FreshBrowsers(start)
        yield surface if start.kit.surface == "dom" else await anyio.to_thread.run_sync(_AsPixels, surface)


@asynccontextmanager
async def open_sandbox(
    app: App, containers: Containers | None, secrets: Secrets, scratch: Path
) -> AsyncIterator[Sandbox]:
    if isinstance(app, ForkedApp) and containers is None:
        with closing(ProcessSandbox(app, scratch)) as sandbox:
            yield sandbox
        return

    # Imported here, since they load an HTTP client that a worker can otherwise do without.
    from readproof.workers.sandbox.command import CommandServer
    from readproof.workers.sandbox.docker.engine import open_engine
    from readproof.workers.sandbox.docker.labels import labels_for
    from readproof.workers.sandbox.docker.launchers import ImageLauncher
    from readproof.workers.sandbox.docker.sandbox import DockerSandbox
    from readproof.workers.sandbox.instances import OwnSandbox

    if containers is None:
        assert not isinstance(app, ForkedApp)
        yield OwnSandbox(app, secrets, scratch, CommandServer.launch)
        return
    async with open_engine(containers.engine) as engine, anyio.create_task_group() as tasks:
        parts = (engine, containers.image, labels_for(containers.run_id, scratch), tasks)
        if isinstance(app, ForkedApp):
            yield DockerSandbox(app, *parts)
        else:
            yield OwnSandbox(app, secrets, scratch, ImageLauncher(app, *parts))
        tasks.cancel_scope.cancel()
