"""A worker's process: one warm browser and one sandbox, shared by the rollouts that it is given."""

import gc
import sys
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from readproof.common.process.reaper import take_standard_input
from readproof.common.rpc import RpcChannel, Send
from readproof.workers.context import WorkerContext, open_context
from readproof.workers.protocol import Finished, RolloutRequest, WorkerConfig
from readproof.workers.rollout import run_rollout


class Worker:
    """The handler of the orchestrator's requests."""

    _context: WorkerContext

    def __init__(self, scratch: Path, tasks: TaskGroup) -> None:
        self._scratch = scratch
        self._tasks = tasks

    async def handle(self, request: WorkerConfig | RolloutRequest, send: Send) -> Finished | None:
        if isinstance(request, RolloutRequest):
            return await run_rollout(request, self._context, send)
        await self._tasks.start(self._keep_warm, request)
        return None

    async def _keep_warm(self, config: WorkerConfig, *, task_status: TaskStatus[None]) -> None:
        async with open_context(config, self._scratch) as self._context:
            # Modules are many objects, which every full collection would walk again.
            gc.freeze()
            task_status.started()
            await anyio.sleep_forever()


async def main(scratch: Path) -> None:
    """It has no orderly end: when the orchestrator hangs up, its reaper kills it with all that it started."""
    async with anyio.create_task_group() as tasks:
        channel = RpcChannel("the orchestrator", WorkerConfig | RolloutRequest, Worker(scratch, tasks).handle)
        await channel.serve(take_standard_input())
        tasks.cancel_scope.cancel()


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
