"""The browser that a program drives over the DevTools protocol, as we see it."""

import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from playwright.async_api import Browser, BrowserContext, BrowserType, Error, Page
from websockets import ConnectionClosed
from websockets.asyncio.server import ServerConnection, serve

from readproof.common.errors import PlatformError, last_lines
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import HOST
from readproof.common.rpc import CLOSED
from readproof.journal.screen import Screen
from readproof.journal.steps import PageAction
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.chromium import START_SECONDS, START_TRIES, Launch, prepared, shielded
from readproof.workers.drivers.browser.page import PageDriver
from readproof.workers.drivers.browser.spec import BrowserSpec

PICTURE_SECONDS = 5


class CdpBrowser:
    """An onlooker at a program's browser, until `take_over`.

    The program may close its pages or the browser at any time, which is no fault.
    """

    def __init__(
        self, context: BrowserContext, driver: PageDriver, process: ManagedProcess, env: dict[str, str]
    ) -> None:
        self.env = env
        self._context = context
        self._driver = driver
        self._process = process

    def watch_addresses(self, note: Callable[[str], None]) -> None:
        """Call `note` with the address that each tab has now, and with each one that a tab moves to."""

        def watch(page: Page) -> None:
            note(page.url)
            page.on("framenavigated", lambda frame: note(frame.url) if frame is page.main_frame else None)

        self._context.on("page", watch)
        for page in self._context.pages:
            watch(page)

    async def observe(self) -> Screen:
        try:
            return await self._driver.observe()
        except PlatformError:
            return Screen(
                "", "", "The page could not be read." if self._driver.has_page else "The agent left no page open."
            )

    async def screenshot(self) -> bytes | None:
        with suppress(PlatformError), anyio.move_on_after(PICTURE_SECONDS):
            return await self._driver.screenshot()
        return None

    async def act(self, action: PageAction) -> Screen:
        return await (await self.take_over()).act(action)

    async def check_alive(self) -> None:
        self._driver.check_network()
        if code := self._process.exit_code:
            raise PlatformError(f"the agent's browser ended with {code}")

    async def take_over(self) -> PageDriver:
        """A driver for its pages, which starts at the one that the program used last."""
        self._driver.stop_looking_on()
        return self._driver


@asynccontextmanager
async def open_cdp_browser(playwright: BrowserType, launch: Launch, target: AppTarget) -> AsyncIterator[CdpBrowser]:
    """It is open at the app, and every context in it is held to the origins that the app may use."""
    spec, place = launch.spec, target.place
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(place.temporary_folder("browser-")))
        (folder / "files").mkdir()
        for name, content in target.files.items():
            (folder / "files" / name).write_bytes(content)
        switches = [
            *launch.switches,
            "--remote-debugging-port=0",
            f"--user-data-dir={folder / 'profile'}",
            *launch.network_switches(target, stack),
            "--window-size={},{}".format(*spec.viewport),
            f"--lang={spec.locale}",
            f"--accept-lang={spec.locale}",
        ]
        process, browser = await stack.enter_async_context(_started(playwright, launch, switches, target, folder))
        context = browser.contexts[0]
        await stack.enter_async_context(prepared(context, target))
        driver = PageDriver(context, target, spec, looks_on=True)
        with shielded("prepare"):
            page = context.pages[0] if context.pages else await context.wait_for_event("page")
            await _set_up(page, spec)
            while "\n" not in _text_of(port_file := folder / "profile/DevToolsActivePort"):  # noqa: ASYNC110
                await anyio.sleep(0.02)
        context.on("page", partial(_set_up_tab, spec=spec))
        await driver.enter()
        env = {"READPROOF_APP_URL": target.url, "READPROOF_CDP_URL": f"http://{HOST}:{_text_of(port_file).split()[0]}"}
        files = {"READPROOF_FILES": str(folder / "files")} if target.files else {}
        yield CdpBrowser(context, driver, process, env | files)


async def _set_up(page: Page, spec: BrowserSpec) -> None:
    """A full Chromium takes its toolbars out of the window's size, and no switch sets how numbers are written."""
    await page.set_viewport_size({"width": spec.viewport[0], "height": spec.viewport[1]})
    if spec.locale != BrowserSpec().locale:
        session = await page.context.new_cdp_session(page)
        await session.send("Emulation.setLocaleOverride", {"locale": spec.locale})


async def _set_up_tab(page: Page, spec: BrowserSpec) -> None:
    """One that the program opened is its own to set up. Any may close at once."""
    with suppress(Error):
        if await page.opener():
            await _set_up(page, spec)


def _text_of(file: Path) -> str:
    return file.read_text() if file.exists() else ""


@asynccontextmanager
async def _started(
    playwright: BrowserType, launch: Launch, switches: list[str], target: AppTarget, folder: Path
) -> AsyncIterator[tuple[ManagedProcess, Browser]]:
    """We start it, since it belongs in the program's own place. Now and then it crashes then, so it has some tries."""
    env = {"TZ": launch.spec.timezone, "LANGUAGE": launch.spec.locale.replace("-", "_")} | dict(launch.display or {})
    for _ in range(START_TRIES):
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                # It reads commands from descriptor 3 and answers on 4.
                pipe = dict.fromkeys((3, 4), theirs.fileno())
                process = target.place.start([launch.path, *switches, "about:blank"], folder, env, pipe)
            async with process, await SocketStream.from_socket(ours) as stream, _as_websocket(stream) as url:
                try:
                    browser = await playwright.connect_over_cdp(url, timeout=START_SECONDS * 1000, is_local=True)
                except Error as error:
                    cause = last_lines(process.output()) or error.message.splitlines()[0]
                    continue
                yield process, browser
                return
    raise PlatformError(f"the browser at {launch.path} did not start: {cause}")


@asynccontextmanager
async def _as_websocket(pipe: SocketStream) -> AsyncIterator[str]:
    """Playwright connects only to an address, and the browser's own port is inside the program's confinement."""
    path = f"/{secrets.token_urlsafe()}"

    async def pass_answers(client: ServerConnection) -> None:
        messages = BufferedByteReceiveStream(pipe)
        with suppress(ConnectionClosed, *CLOSED):
            while True:
                await client.send((await messages.receive_until(b"\0", sys.maxsize)).decode(errors="replace"))
        await client.close()

    async def carry(client: ServerConnection) -> None:
        if client.request and secrets.compare_digest(client.request.path.encode(), path.encode()):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(pass_answers, client)
                with suppress(ConnectionClosed, *CLOSED):
                    while True:
                        await pipe.send(await client.recv(decode=False) + b"\0")
                tasks.cancel_scope.cancel()

    server = await serve(carry, HOST, 0, max_size=None, compression=None, ping_interval=None, close_timeout=1)
    try:
        yield f"ws://{HOST}:{next(iter(server.sockets)).getsockname()[1]}{path}"
    finally:
        server.close()
