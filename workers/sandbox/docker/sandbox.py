"""Copies in containers, which are started ahead of need and never used twice."""

from collections import deque

import msgspec
from anyio.abc import TaskGroup

from readproof.scorer.judging.case import Scalar
from readproof.scorer.reward.protocol import HttpStore
from readproof.workers.protocol import ForkedApp
from readproof.workers.sandbox.base import HOST
from readproof.workers.sandbox.docker.container import Container, confined
from readproof.workers.sandbox.docker.engine import Engine
from readproof.workers.sandbox.docker.inside import PAGES_PORT, STORE_PORT

SPARES = 2


class DockerCopy:
    def __init__(self, app: ForkedApp, container: Container) -> None:
        self.address = (HOST, container.ports[PAGES_PORT])
        self.entry_path = app.entry_path
        self.store = HttpStore(f"http://{HOST}:{container.ports[STORE_PORT]}{app.store_path}")
        self._container = container

    async def destroy(self) -> str | None:
        return await self._container.destroy()


class DockerSandbox:
    """A spare has imported the app and holds no records. It becomes a copy when it gets its order."""

    def __init__(self, app: ForkedApp, engine: Engine, image: str, labels: dict[str, str], tasks: TaskGroup) -> None:
        self._app = app
        self._engine = engine
        self._config = confined(image, ["python3", "-E", "-m", "inside", app.serve], labels)
        self._tasks = tasks
        self._spares = deque(self._launch() for _ in range(SPARES))

    async def start(self, setup: dict[str, Scalar], credential_digest: str) -> DockerCopy:
        container = self._take()
        try:
            await container.started()
        except BaseException:
            await container.destroy()
            raise
        container.tunnel.order(msgspec.json.encode([setup, credential_digest]))
        return DockerCopy(self._app, container)

    def _take(self) -> Container:
        """A spare that died while it waited costs no rollout."""
        while True:
            self._spares.append(self._launch())
            if not (container := self._spares.popleft()).ended:
                return container

    def _launch(self) -> Container:
        container = Container(self._engine, self._config, (PAGES_PORT, STORE_PORT))
        self._tasks.start_soon(container.live)
        return container
