"""Opening the sandbox that a run asked for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

import anyio

from readproof.workers.protocol import Containers, ForkedApp
from readproof.workers.sandbox.base import Sandbox
from readproof.workers.sandbox.process import ProcessSandbox


@asynccontextmanager
async def open_sandbox(app: ForkedApp, containers: Containers | None, scratch: Path) -> AsyncIterator[Sandbox]:
    if containers is None:
        with closing(ProcessSandbox(app, scratch)) as sandbox:
            yield sandbox
        return

    from readproof.workers.sandbox.docker.engine import open_engine
    from readproof.workers.sandbox.docker.labels import labels_for
    from readproof.workers.sandbox.docker.sandbox import DockerSandbox

    async with open_engine(containers.engine) as engine, anyio.create_task_group() as tasks:
        yield DockerSandbox(app, engine, containers.image, labels_for(containers.run_id, scratch), tasks)
        tasks.cancel_scope.cancel()
