"""A worker's process: one warm browser and one sandbox, shared by the rollouts that it is given."""

import gc
import os
import select
import shutil
import signal
import sys
import threading
from pathlib import Path

import anyio
import psutil
from anyio.abc import TaskGroup, TaskStatus

from readproof.common.process.tree import kill_all
from readproof.common.rpc import Channel
from readproof.common.secrets import Secrets
from readproof.workers.context import open_sandbox, open_surface
from readproof.workers.protocol import Finished, Job, Probe, Start, ToWorker
from readproof.workers.rollout import WorkerContext, probe, rollout


class Worker:
    _bench: WorkerContext

    def __init__(self, scratch: Path, tasks: TaskGroup) -> None:
        self._scratch = scratch
        self._tasks = tasks
        self.channel = Channel.to_parent(ToWorker, self._handle)

    async def _handle(self, request: ToWorker) -> Finished | None:
        match request:
            case Start():
                await self._tasks.start(self._keep_warm, request)
            case Probe():
                await probe(request, self._bench)
            case Job():
                return await rollout(request, self._bench)
        return None

    async def _keep_warm(self, start: Start, *, task_status: TaskStatus[None]) -> None:
        secrets = Secrets(start.kit.secrets)
        async with (
            open_sandbox(start.kit.app, start.containers, secrets, self._scratch) as sandbox,
            open_surface(start) as surface,
        ):
            self._bench = WorkerContext(sandbox, surface, start, secrets, self.channel.tell)
            # Modules are many objects, which every full collection would walk again.
            gc.freeze()
            task_status.started()
            await anyio.sleep_forever()


def die_with_parent(connection: int, scratch: Path) -> None:
    """Runs in a thread, since an agent can block the event loop. Nothing here is worth saving."""
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)
    hang_up.poll()
    kill_all(psutil.Process().children(recursive=True))
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


async def main(scratch: Path) -> None:
    threading.Thread(target=die_with_parent, args=(os.dup(0), scratch), daemon=True).start()
    async with anyio.create_task_group() as tasks:
        await Worker(scratch, tasks).channel.serve()


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
