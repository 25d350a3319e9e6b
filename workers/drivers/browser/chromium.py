"""Chromium through Playwright: a warm browser that hands out fresh contexts, each able to reach only its app."""

import os
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from playwright.async_api import Browser, BrowserContext, BrowserType, Error

from readproof.common.errors import InputError, PlatformError, last_lines
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.frames import HOOKS
from readproof.workers.drivers.browser.page import PageDriver
from readproof.workers.drivers.browser.spec import BrowserSpec

CONTEXT_SECONDS = 20
START_SECONDS = 60
START_TRIES = 3
# In a list of what does not go to the proxy, this ends Chromium's own exemption of loopback.
NO_BYPASS = "<-loopback>"

_SWITCHES = (
    "no-first-run", "no-default-browser-check", "mute-audio", "force-color-profile=srgb",
    # Its own sandbox needs privileges that containers and root do not have.
    "no-sandbox",
    # All of a page's frames in one process, where one DevTools session reaches them.
    "disable-site-isolation-trials",
    # Elements then tell the role and the name that the browser has worked out for them.
    "enable-blink-features=ComputedAccessibilityInfo",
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
        "RenderDocument", "SpareRendererForSitePerProcess", "IsolateSandboxedIframes",
        "AimEnabled", "AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades",
        "HttpsFirstBalancedModeAutoEnable", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints",
        "PaintHolding", "PreconnectToSearch", "Translate",
    )),
)  # fmt: skip
_HEADLESS = (
    "headless", "hide-scrollbars",
    "blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
)  # fmt: skip
# With these Chromium lays pages out but draws no frame, which saves a quarter of a rollout's work.
# There are then no screenshots, animations or scroll events either.
_WITHOUT_FRAMES = ("disable-threaded-compositing", "disable-threaded-animation")


@dataclass(frozen=True)
class Launch:
    """How to start Chromium: its path, what its pages are told, and whether it draws `frames`."""

    path: str
    spec: BrowserSpec
    frames: bool = True
    # The variables that name the user's screen, for a browser with a window.
    display: Mapping[str, str] | None = None

    @property
    def switches(self) -> list[str]:
        names = (*_SWITCHES, *(_HEADLESS if self.display is None else ()), *(() if self.frames else _WITHOUT_FRAMES))
        return ["--remote-debugging-pipe", *(f"--{name}" for name in names)]

    def options(self, switches: list[str]) -> dict[str, Any]:
        """What Playwright is told, to start it with these switches."""
        return {
            "executable_path": self.path,
            # The same switches then serve a program's browser, which Playwright cannot start.
            "ignore_default_args": True,
            "args": switches,
            "headless": self.display is None,
            "env": {**os.environ, **(self.display or {})},
            "timeout": START_SECONDS * 1000,
            "handle_sigint": False,
        }

    def bypass_list(self, target: AppTarget) -> str:
        """What does not go to the proxy."""
        return ",".join([NO_BYPASS, *self.spec.addresses(target.direct_origin)])

    def network_switches(self, target: AppTarget, stack: AsyncExitStack) -> list[str]:
        """For a browser that serves one rollout."""
        return [
            f"--proxy-server={target.proxy or stack.enter_context(dead_end())}",
            f"--proxy-bypass-list={self.bypass_list(target)}",
            *(["--ignore-certificate-errors"] if target.is_tls else []),
        ]


class Chromium:
    """A warm browser, which opens a fresh context for each rollout."""

    def __init__(self, browser: Browser, launch: Launch, dead_end: str) -> None:
        self._browser = browser
        self._launch = launch
        self._dead_end = dead_end
        self.spec = launch.spec

    @asynccontextmanager
    async def open(self, target: AppTarget) -> AsyncIterator[PageDriver]:
        proxy = target.proxy or self._dead_end
        async with self.open_context(target, proxy, self._launch.bypass_list(target)) as context:
            driver = PageDriver(context, target, self.spec)
            await driver.enter()
            yield driver

    @asynccontextmanager
    async def open_context(self, target: AppTarget, proxy: str, bypass: str) -> AsyncIterator[BrowserContext]:
        """With one blank tab."""
        spec = self.spec
        with shielded("open"):
            context = await self._browser.new_context(
                viewport={"width": spec.viewport[0], "height": spec.viewport[1]},
                locale=spec.locale,
                timezone_id=spec.timezone,
                proxy={"server": proxy, "bypass": bypass},
                ignore_https_errors=target.is_tls,
            )
        try:
            async with prepared(context, target):
                with shielded("prepare"):
                    await context.new_page()
                yield context
        finally:
            with shielded("close"):
                await context.close()


@asynccontextmanager
async def prepared(context: BrowserContext, target: AppTarget) -> AsyncIterator[None]:
    """With our script in each new page, and traced if the target keeps a trace."""
    with shielded("prepare"):
        await context.add_init_script(HOOKS)
        if target.keep_trace:
            await context.tracing.start(screenshots=True, snapshots=True)
    yield
    if target.keep_trace:
        # A trace that cannot be had, as when a program has closed its browser, must not cost the verdict.
        with tempfile.TemporaryDirectory() as folder, suppress(Error), anyio.move_on_after(CONTEXT_SECONDS):
            await context.tracing.stop(path=(file := Path(folder, "trace.zip")))
            target.keep_trace(file.read_bytes())


@asynccontextmanager
async def open_chromium(playwright: BrowserType, launch: Launch) -> AsyncIterator[Chromium]:
    with dead_end() as proxy, tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True) as profile:
        browser = await _started(playwright, launch, profile)
        try:
            yield Chromium(browser, launch, proxy)
        finally:
            with anyio.move_on_after(CONTEXT_SECONDS, shield=True):
                await browser.close()


async def _started(playwright: BrowserType, launch: Launch, profile: str) -> Browser:
    """Now and then Chromium crashes as it starts, so it has several tries."""
    switches = [*launch.switches, "--no-startup-window", f"--user-data-dir={profile}"]
    for _ in range(START_TRIES):
        try:
            with anyio.CancelScope(shield=True):
                return await playwright.launch(**launch.options(switches))
        except Error as error:
            cause = launch_failure(error)
    raise InputError(f"the browser at {launch.path} did not start: {cause}")


def launch_failure(error: Error) -> str:
    said = [line.partition("[err] ")[2] for line in error.message.splitlines() if "[err] " in line]
    return last_lines("\n".join(dict.fromkeys(said))) or error.message.splitlines()[0]


@contextmanager
def dead_end() -> Iterator[str]:
    """The proxy for every other origin. The port is ours, and it refuses, since it never listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@contextmanager
def shielded(verb: str) -> Iterator[None]:
    """A context whose opening or closing is cancelled would stay in the browser as an orphan."""
    try:
        with anyio.fail_after(CONTEXT_SECONDS, shield=True):
            yield
    except TimeoutError:
        raise PlatformError(f"the browser did not {verb} a context in {CONTEXT_SECONDS} seconds") from None
    except Error as error:
        raise PlatformError(f"the browser could not {verb} a context: {error.message.splitlines()[0]}") from None
