"""A worker's process: one warm browser and one sandbox, shared by the rollouts that it is given."""

import gc
import os
import shutil
import signal
import sys
from pathlib import Path

import anyio
import psutil
from playwright.async_api import async_playwright

from readproof.scorer.channel import Channel
from readproof.workers.browser.chromium import Chromium
from readproof.workers.processes import kill_all
from readproof.workers.protocol import Finished, Job, Start, ToWorker
from readproof.workers.rollout import rollout
from readproof.workers.sandbox.process import ProcessSandbox


class Worker:
    _sandbox: ProcessSandbox
    _browser: Chromium

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.channel = Channel.to_parent(ToWorker, self._handle)

    async def _handle(self, request: ToWorker) -> Finished | None:
        match request:
            case Start(chromium, frames, app):
                self._sandbox = ProcessSandbox(app, self._scratch)
                playwright = await async_playwright().start()
                self._browser = await Chromium.launch(playwright, chromium, frames=frames)
                # Playwright's modules are many objects, which every full collection would walk again.
                gc.freeze()
                return None
            case Job():
                return await rollout(request, self._sandbox, self._browser, self.channel.tell)


def die(scratch: Path) -> None:
    """Nothing here is worth saving, and a hung browser must not be able to delay the end."""
    kill_all(psutil.Process().children(recursive=True))
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


async def main(scratch: Path) -> None:
    await Worker(scratch).channel.serve(on_hang_up=lambda: die(scratch))


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
