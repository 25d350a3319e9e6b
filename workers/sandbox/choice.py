"""Opening the sandbox that a run asked for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

import anyio

from readproof.scorer.secrets import Secrets
from readproof.workers.apps import App, ForkedApp
from readproof.workers.protocol import Containers
from readproof.workers.sandbox.base import Sandbox
from readproof.workers.sandbox.process import ProcessSandbox


@asynccontextmanager
async def open_sandbox(
    app: App, containers: Containers | None, secrets: Secrets, scratch: Path
) -> AsyncIterator[Sandbox]:
    if isinstance(app, ForkedApp) and containers is None:
        with closing(ProcessSandbox(app, scratch)) as sandbox:
            yield sandbox
        return

    # Imported here, since they load an HTTP client that a worker can otherwise do without.
    from readproof.workers.sandbox.docker.engine import open_engine
    from readproof.workers.sandbox.docker.labels import labels_for
    from readproof.workers.sandbox.docker.own import ImageLauncher
    from readproof.workers.sandbox.docker.sandbox import DockerSandbox
    from readproof.workers.sandbox.own import OwnSandbox
    from readproof.workers.sandbox.server import CommandServer

    if containers is None:
        assert not isinstance(app, ForkedApp)
        yield OwnSandbox(app, secrets, scratch, CommandServer.launch)
        return
    async with open_engine(containers.engine) as engine, anyio.create_task_group() as tasks:
        parts = (engine, containers.image, labels_for(containers.run_id, scratch), tasks)
        if isinstance(app, ForkedApp):
            yield DockerSandbox(app, *parts)
        else:
            yield OwnSandbox(app, secrets, scratch, ImageLauncher(app, *parts))
        tasks.cancel_scope.cancel()
