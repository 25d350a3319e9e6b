"""One Chromium process, from its start to its end."""

import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil

from readproof.common.errors import InputError, PlatformError, last_line
from readproof.common.process.tree import kill_all, with_descendants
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
# It reads commands from descriptor 3 and answers on 4, and ends when they close.
_WITH_PIPE = ("/bin/sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "-")
_OUTPUT = "output"


class BrowserProcess:
    def __init__(self, devtools: DevTools, process: subprocess.Popen[bytes], profile: Path) -> None:
        self.devtools = devtools
        self.profile = profile
        self.exit_code = process.poll

    async def answers(self) -> bool:
        with suppress(PlatformError), anyio.move_on_after(START_SECONDS):
            await self.devtools.call(BROWSER, "Browser.getVersion")
            return True
        return False

    def last_words(self) -> str:
        return last_line((self.profile / _OUTPUT).read_text(errors="replace"))


@asynccontextmanager
async def launch(path: str, more: Sequence[str], *, frames: bool) -> AsyncIterator[BrowserProcess]:
    """Now and then Chromium crashes as it starts, so one that ends before its first answer is started again."""
    for _ in range(START_TRIES):
        async with _spawn(path, more, frames=frames) as browser:
            if await browser.answers():
                yield browser
                return
            said, hung = browser.last_words(), not browser.devtools.closed
        if hung:
            break
    raise InputError(f"the browser at {path} did not start: {said or 'it did not answer'}")


@asynccontextmanager
async def _spawn(path: str, more: Sequence[str], *, frames: bool) -> AsyncIterator[BrowserProcess]:
    switches = [f"--{switch}" for switch in _SWITCHES + _WITHOUT_FRAMES * (not frames)]
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True) as profile:
        with theirs, Path(profile, _OUTPUT).open("wb") as output:
            command = [*_WITH_PIPE, path, *switches, f"--user-data-dir={profile}", *more]
            process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=output, stderr=output)  # noqa: ASYNC220
        devtools, handle, serving = DevTools(ours), psutil.Process(process.pid), anyio.CancelScope(shield=True)

        async def serve() -> None:
            # Shielded, since a cancelled rollout still has its context to close.
            with serving:
                await devtools.serve()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            try:
                yield BrowserProcess(devtools, process, Path(profile))
            finally:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(_end, handle, process)
                serving.cancel()


def _end(handle: psutil.Process, process: subprocess.Popen[bytes]) -> None:
    kill_all(with_descendants([handle]))
    process.wait()
