"""Copies in containers, which are started ahead of need and never used twice."""

from collections import deque
from functools import partial
from typing import Any

import msgspec
from anyio.abc import TaskGroup

from readproof.common.process.ports import HOST
from readproof.scorer.stores.kinds import HttpStore, Store
from readproof.workers.sandbox.app import ForkedApp, InstanceSpec
from readproof.workers.sandbox.docker.container import Container, confined
from readproof.workers.sandbox.docker.engine import Engine
from readproof.workers.sandbox.docker.inside import PAGES_PORT, STORE_PORT

SPARES = 2


class DockerCopy:
    def __init__(self, app: ForkedApp, container: Container) -> None:
        self.address = (HOST, container.ports[PAGES_PORT])
        self.entry_path = app.entry_path
        self.stores: tuple[Store, ...] = (HttpStore(f"http://{HOST}:{container.ports[STORE_PORT]}{app.store_path}"),)
        self._container = container

    def failure(self) -> None:
        """Its store ends with it."""

    async def destroy(self) -> str | None:
        return await self._container.destroy()


class Spares:
    """Started containers that hold no records yet."""

    def __init__(self, engine: Engine, config: dict[str, Any], ports: tuple[int, ...], tasks: TaskGroup) -> None:
        self._new = partial(Container, engine, config, ports)
        self._tasks = tasks
        self._waiting = deque(self._launch() for _ in range(SPARES))

    async def take(self) -> Container:
        # One that died while it waited costs no rollout.
        while True:
            self._waiting.append(self._launch())
            if not (container := self._waiting.popleft()).ended:
                break
        try:
            await container.started()
        except BaseException:
            await container.destroy()
            raise
        return container

    def _launch(self) -> Container:
        container = self._new()
        self._tasks.start_soon(container.live)
        return container


class DockerSandbox:
    def __init__(self, app: ForkedApp, engine: Engine, image: str, labels: dict[str, str], tasks: TaskGroup) -> None:
        self._app = app
        config = confined(image, ["python3", "-E", "-m", "inside", app.serve], labels)
        self._spares = Spares(engine, config, (PAGES_PORT, STORE_PORT), tasks)

    async def start(self, order: InstanceSpec) -> DockerCopy:
        container = await self._spares.take()
        container.tunnel.order(msgspec.json.encode([order.setup, order.credential_digest]))
        return DockerCopy(self._app, container)
