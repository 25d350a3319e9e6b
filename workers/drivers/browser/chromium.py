"""Chromium, from its start to its end: a warm browser that hands out fresh contexts, each able to reach one origin."""

import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from readproof.common.errors import InputError, PlatformError, last_lines
from readproof.common.process.managed import ManagedProcess
from readproof.journal.steps import HEIGHT, WIDTH
from readproof.workers.confinement.place import UNCONFINED, Place
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.cdp import CdpBrowser
from readproof.workers.drivers.browser.devtools import BROWSER, CommandRefused, DevTools, Message
from readproof.workers.drivers.browser.page import PageDriver

CONTEXT_SECONDS = 20
START_SECONDS = 60
START_TRIES = 3

_SWITCHES = (
    "headless", "remote-debugging-pipe", "no-first-run", "no-default-browser-check", "mute-audio", "hide-scrollbars",
    # Its own sandbox needs privileges that containers and root do not have.
    "no-sandbox",
    # The same for every context, so they are set once here rather than emulated in each.
    f"window-size={WIDTH},{HEIGHT}", "lang=en-US", "accept-lang=en-US", "force-color-profile=srgb",
    "blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    # WebRTC's UDP would otherwise go around the proxy that confines a context.
    "force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # It must call nobody, and ask the desktop for nothing.
    "disable-background-networking", "disable-component-update", "disable-field-trial-config", "disable-breakpad",
    "disable-sync", "disable-extensions", "disable-default-apps", "password-store=basic", "use-mock-keychain",
    # No page is in front, and none may be slowed or questioned for that.
    "disable-background-timer-throttling", "disable-backgrounding-occluded-windows", "disable-renderer-backgrounding",
    "disable-hang-monitor", "disable-ipc-flooding-protection", "disable-popup-blocking", "disable-prompt-on-repost",
    "disable-back-forward-cache", "allow-pre-commit-input",
    # A container's /dev/shm is small.
    "disable-dev-shm-usage",
    # Fewer processes for each short-lived page to talk to.
    "disable-gpu", "in-process-gpu", "enable-features=CDPScreenshotNewSurface,NetworkServiceInProcess2",
    "disable-features=" + ",".join((
        # A new frame host for each page, and a spare renderer that a fresh context can never use.
        "RenderDocument", "SpareRendererForSitePerProcess",
        "AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades", "MediaRouter",
        "NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding", "PreconnectToSearch", "Translate",
    )),
)  # fmt: skip
# With these Chromium lays pages out but draws no frame, which saves a quarter of a rollout's work.
# There are then no screenshots, animations or scroll events either.
_WITHOUT_FRAMES = ("disable-threaded-compositing", "disable-threaded-animation")


@dataclass(frozen=True)
class _BrowserProcess:
    """A running Chromium, with its DevTools channel and its profile folder."""

    devtools: DevTools
    process: ManagedProcess
    profile: Path


class Chromium:
    """A warm browser, which opens a fresh context for each rollout."""

    def __init__(self, devtools: DevTools, dead_end: str) -> None:
        self._devtools = devtools
        self._dead_end = dead_end
        self._drivers: dict[str, PageDriver] = {}
        devtools.listeners[BROWSER] = self._on_event
        # A new tab waits until its driver has put our script into it.
        options = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True, "filter": [{"type": "page"}]}
        devtools.post(BROWSER, "Target.setAutoAttach", **options)

    @asynccontextmanager
    async def open(self, origin: str, entry_path: str) -> AsyncIterator[PageDriver]:
        with _shielded("open"):
            proxy = {"proxyServer": self._dead_end, "proxyBypassList": _only(origin)}
            context = await self._devtools.call(BROWSER, "Target.createBrowserContext", **proxy)
        driver = self._drivers[context["browserContextId"]] = PageDriver(self._devtools)
        try:
            self._devtools.post(BROWSER, "Browser.setDownloadBehavior", behavior="deny", **context)
            with _shielded("prepare"):
                await self._devtools.call(BROWSER, "Target.createTarget", url="about:blank", **context)
            await driver.enter(origin + entry_path)
            yield driver
        finally:
            driver.forget_tabs()
            del self._drivers[context["browserContextId"]]
            with _shielded("close"):
                await self._devtools.call(BROWSER, "Target.disposeBrowserContext", **context)

    def _on_event(self, event: str, params: Message) -> None:
        if event == "Target.attachedToTarget":
            if driver := self._drivers.get(params["targetInfo"].get("browserContextId")):
                driver.adopt(params)
        elif event == "Target.detachedFromTarget":
            for driver in self._drivers.values():
                driver.note_closed(params["sessionId"])


@asynccontextmanager
async def open_chromium(path: str, *, frames: bool, place: Place = UNCONFINED) -> AsyncIterator[Chromium]:
    with _dead_end() as dead_end:
        async with _launch(path, ["--no-startup-window"], frames=frames, place=place) as process:
            yield Chromium(process.devtools, dead_end)


@asynccontextmanager
async def open_cdp_browser(path: str, target: AppTarget) -> AsyncIterator[CdpBrowser]:
    """It is open at the app, and every context in it is held to the app's origin."""
    with _dead_end() as dead_end:
        confined = (f"--proxy-server={dead_end}", f"--proxy-bypass-list={_only(target.origin)}")
        switches = ["--remote-debugging-port=0", *confined, target.url]
        async with _launch(path, switches, frames=True, place=target.place) as browser:
            file = browser.profile / "DevToolsActivePort"
            with _shielded("open"):
                while not file.exists() or "\n" not in file.read_text():  # noqa: ASYNC110
                    await anyio.sleep(0.02)
            cdp_url = f"http://127.0.0.1:{file.read_text().split()[0]}"
            yield CdpBrowser(browser.devtools, browser.process, target.url, cdp_url)


@asynccontextmanager
async def _launch(
    path: str, more: Sequence[str], *, frames: bool, place: Place = UNCONFINED
) -> AsyncIterator[_BrowserProcess]:
    """Now and then Chromium crashes as it starts, so one that ends before its first answer is started again."""
    switches = [f"--{switch}" for switch in (_SWITCHES if frames else _SWITCHES + _WITHOUT_FRAMES)]
    for _ in range(START_TRIES):
        async with _spawn([path, *switches, *more], place) as browser:
            if await _answers(browser.devtools):
                yield browser
                return
            said, hung = last_lines(browser.process.output()), not browser.devtools.closed
        if hung:
            break
    raise InputError(f"the browser at {path} did not start: {said or 'it did not answer'}")


async def _answers(devtools: DevTools) -> bool:
    with suppress(PlatformError), anyio.move_on_after(START_SECONDS):
        await devtools.call(BROWSER, "Browser.getVersion")
        return True
    return False


@asynccontextmanager
async def _spawn(command: list[str], place: Place) -> AsyncIterator[_BrowserProcess]:
    ours, theirs = socket.socketpair()
    devtools, serving = DevTools(), anyio.CancelScope(shield=True)

    async def serve() -> None:
        # Shielded, since a cancelled rollout still has its context to close.
        with serving:
            await devtools.serve(ours)

    with ours, place.temporary_folder("browser-") as profile:
        with theirs:
            # It reads commands from descriptor 3 and answers on 4.
            pipe = dict.fromkeys((3, 4), theirs.fileno())
            process = place.start([*command, f"--user-data-dir={profile}"], Path(profile), {}, pipe)
        async with process, anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            try:
                yield _BrowserProcess(devtools, process, Path(profile))
            finally:
                serving.cancel()


@contextmanager
def _dead_end() -> Iterator[str]:
    """The proxy for every other origin. The port is ours, and it refuses, since it never listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def _only(origin: str) -> str:
    """`<-loopback>` ends Chromium's exemption of loopback from proxies."""
    return f"<-loopback>;{origin.removeprefix('http://')}"


@contextmanager
def _shielded(verb: str) -> Iterator[None]:
    """A context whose opening or closing is cancelled would stay in the browser as an orphan."""
    try:
        with anyio.fail_after(CONTEXT_SECONDS, shield=True):
            yield
    except TimeoutError:
        raise PlatformError(f"the browser did not {verb} a context in {CONTEXT_SECONDS} seconds") from None
    except CommandRefused as error:
        raise PlatformError(f"the browser could not {verb} a context: {error}") from None
