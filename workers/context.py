"""What a worker keeps between rollouts, and the choice of sandbox and driver that its settings make."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import anyio
from playwright.async_api import async_playwright

from readproof.common.secrets import Secrets
from readproof.workers.confinement.place import UNCONFINED, Place, open_confined
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.drivers.base import AppTarget, Driver, Surface
from readproof.workers.drivers.browser.cdp import open_cdp_browser
from readproof.workers.drivers.browser.chromium import Launch, open_chromium
from readproof.workers.drivers.browser.recorder import RecordingBrowser, open_recording_browser
from readproof.workers.drivers.browser.reuse import TabPool
from readproof.workers.protocol import Person, WorkerConfig
from readproof.workers.sandbox.app import Launcher
from readproof.workers.sandbox.command import open_command_launcher
from readproof.workers.sandbox.instances import BaseSandbox, Sandbox
from readproof.workers.sandbox.staging.sandbox import StagingSandbox
from readproof.workers.sandbox.supply import Supply
from readproof.workers.sandbox.template import open_template

RecordingSurface = Callable[[Person, AppTarget], AbstractAsyncContextManager[RecordingBrowser]]


@dataclass(frozen=True)
class WorkerContext:
    """The warm resources that a worker's rollouts share."""

    supply: Supply
    # For an agent that acts through the episode, and for a program that drives the screen by itself.
    surface: Surface
    external_surface: Surface
    secrets: Secrets
    entry_path: str
    scratch: Path
    # The image that instances run in, which receipts name.
    image: str | None = None
    confinement: ConfinementSpec = field(default_factory=ConfinementSpec)
    traces: bool = False
    # Gives the driver that an agent sees a screen through. Unless the surface is "dom", that one reads it with OCR.
    present: Callable[[Driver], Driver] = field(default=lambda driver: driver)
    # For a person. A desktop has none.
    recording_surface: RecordingSurface | None = None

    def open_place(self, *urls: str) -> AbstractAsyncContextManager[Place]:
        """Where one rollout's agent runs. If that is confined, `urls` on our loopback can be reached from it."""
        if not self.confinement.confines:
            return nullcontext(UNCONFINED)
        return open_confined(self.confinement, self.scratch, urls)


@asynccontextmanager
async def open_context(config: WorkerConfig, scratch: Path) -> AsyncIterator[WorkerContext]:
    app, secrets = config.app, Secrets(config.secrets)
    image = app.image.name if app.image else config.docker.image if config.docker else None
    async with AsyncExitStack() as stack:
        supply = Supply(await stack.enter_async_context(open_sandbox(config, scratch)))
        stack.push_async_callback(supply.aclose)
        surface, external_surface, recording_surface = await _open_surfaces(config, stack)
        context = WorkerContext(
            supply,
            surface,
            external_surface,
            secrets,
            app.entry_path,
            scratch,
            image,
            config.confinement,
            config.traces,
            recording_surface=recording_surface,
        )
        yield context if config.surface == "dom" else await _as_pixels(context)


async def _as_pixels(context: WorkerContext) -> WorkerContext:
    # Imported here, as the desktop is below, since both need the `ocr` extra.
    from readproof.workers.drivers.pixels.driver import PixelDriver
    from readproof.workers.drivers.pixels.ocr import OcrReader

    present = partial(PixelDriver, reader=await anyio.to_thread.run_sync(OcrReader))

    @asynccontextmanager
    async def surface(target: AppTarget) -> AsyncIterator[Driver]:
        async with context.surface(target) as driver:
            yield present(driver)

    return replace(context, surface=surface, present=present)


@asynccontextmanager
async def open_sandbox(config: WorkerConfig, scratch: Path) -> AsyncIterator[BaseSandbox]:
    app, secrets = config.app, Secrets(config.secrets)
    with open_template(app, scratch, config.shared_folder, config.cache_key) as template:
        if app.staging:
            yield StagingSandbox(app, secrets, scratch)
        elif app.compose:
            from readproof.workers.sandbox.compose.sandbox import ComposeSandbox
            from readproof.workers.sandbox.docker.engine import open_engine

            assert config.docker is not None
            async with open_engine(config.docker.engine) as engine:
                yield ComposeSandbox(app, secrets, scratch, engine, config.run_id, template)
        else:
            async with open_launcher(config, scratch) as launch:
                yield Sandbox(app, secrets, scratch, launch, template)


def open_launcher(config: WorkerConfig, scratch: Path) -> AbstractAsyncContextManager[Launcher]:
    if config.docker is None:
        return open_command_launcher(config.app, scratch)
    # Imported here, since it loads an HTTP client that a worker can otherwise do without.
    from readproof.workers.sandbox.docker.launchers import open_docker_launcher

    return open_docker_launcher(config.app, config.docker, config.run_id, scratch)


async def _open_surfaces(
    config: WorkerConfig, stack: AsyncExitStack
) -> tuple[Surface, Surface, RecordingSurface | None]:
    if config.on_desktop:
        from readproof.workers.drivers.desktop.session import open_desktop

        assert config.app.client is not None
        desktop = partial(open_desktop, config.app.client, config.app.here, config.surface)
        return desktop, desktop, None

    assert config.chromium is not None
    playwright = (await stack.enter_async_context(async_playwright())).chromium
    launch = Launch(config.chromium, config.browser, config.draws_frames, config.display)
    external = partial(open_cdp_browser, playwright, replace(launch, frames=True))

    def recording(person: Person, target: AppTarget) -> AbstractAsyncContextManager[RecordingBrowser]:
        theirs = Launch(person.chromium, config.browser, display=person.display)
        return open_recording_browser(playwright, theirs, person.cdp_port, target)

    if not config.fresh_browser:
        browser = await stack.enter_async_context(open_chromium(playwright, launch))
        if not config.reuses_tabs:
            return browser.open, external, recording
        tabs = TabPool(browser)
        stack.push_async_callback(tabs.aclose)
        return tabs.open, external, recording

    @asynccontextmanager
    async def fresh(target: AppTarget) -> AsyncIterator[Driver]:
        async with open_chromium(playwright, launch) as browser, browser.open(target) as driver:
            yield driver

    # Started once, so that a browser which cannot start is found before any rollout.
    async with open_chromium(playwright, launch):
        return fresh, external, recording
