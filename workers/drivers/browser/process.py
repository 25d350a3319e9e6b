"""One Chromium process, from its start to its end."""

import socket
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from readproof.common.errors import InputError, PlatformError, last_lines
from readproof.common.process.managed import ManagedProcess
from readproof.journal.steps import HEIGHT, WIDTH
from readproof.workers.drivers.browser.devtools import BROWSER, DevTools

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
class BrowserProcess:
    """A running Chromium, with its DevTools channel and its profile folder."""

    devtools: DevTools
    process: ManagedProcess
    profile: Path


@asynccontextmanager
async def launch(path: str, more: Sequence[str], *, frames: bool) -> AsyncIterator[BrowserProcess]:
    """Now and then Chromium crashes as it starts, so one that ends before its first answer is started again."""
    switches = [f"--{switch}" for switch in (_SWITCHES if frames else _SWITCHES + _WITHOUT_FRAMES)]
    for _ in range(START_TRIES):
        async with _spawn([path, *switches, *more]) as browser:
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
async def _spawn(command: list[str]) -> AsyncIterator[BrowserProcess]:
    ours, theirs = socket.socketpair()
    devtools, serving = DevTools(), anyio.CancelScope(shield=True)

    async def serve() -> None:
        # Shielded, since a cancelled rollout still has its context to close.
        with serving:
            await devtools.serve(ours)

    with ours, tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True) as profile:
        with theirs:
            # It reads commands from descriptor 3 and answers on 4.
            pipe = dict.fromkeys((3, 4), theirs.fileno())
            process = ManagedProcess([*command, f"--user-data-dir={profile}"], Path(profile), {}, descriptors=pipe)
        async with process, anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            try:
                yield BrowserProcess(devtools, process, Path(profile))
            finally:
                serving.cancel()
