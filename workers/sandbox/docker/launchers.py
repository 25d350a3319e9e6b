"""The apps that run in containers: an image of the user's, or a Python command whose packages we put into ours."""

import json
import os
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from readproof.common.errors import PlatformError, describe
from readproof.common.files import MIB
from readproof.common.process.commands import InstanceEnv, arguments
from readproof.workers.sandbox.app import AppSpec, DockerConfig, Launcher, takes_socket
from readproof.workers.sandbox.docker.container import NOBODY, Container, OutputTail, confined, labels_for
from readproof.workers.sandbox.docker.engine import Engine, EngineError, open_engine
from readproof.workers.sandbox.docker.inside import APP_PORT

SPARES = 2
IMAGE_PROCESSES = 1024
_INSIDE = ["python3", "-E", "-m", "inside"]


class SpareContainers:
    """A queue of containers that are started ahead of need. None holds any records yet, and none is used twice."""

    def __init__(self, engine: Engine, config: dict[str, Any], port: int, tasks: TaskGroup) -> None:
        self._new = partial(Container, engine, config, port)
        self._tasks = tasks
        self._waiting = deque(self._launch() for _ in range(SPARES))

    async def take(self, stack: AsyncExitStack) -> Container:
        # One that died while it waited costs no rollout.
        while True:
            self._waiting.append(self._launch())
            if not (container := self._waiting.popleft()).ended:
                break
        stack.push_async_callback(container.destroy)
        await container.wait_until_started()
        return container

    def _launch(self) -> Container:
        container = self._new()
        self._tasks.start_soon(container.run)
        return container


class PackageLauncher:
    """The launcher of a Python command in our own image, which has the app's packages and has imported `preload`."""

    def __init__(self, app: AppSpec, engine: Engine, image: str, labels: dict[str, str], tasks: TaskGroup) -> None:
        self._app = app
        config = confined(image, [*_INSIDE, json.dumps([app.preload, takes_socket(app.command, app.env)])], labels)
        config["Env"] = [f"{name}={value}" for name, value in app.shared_env.items()]
        self._spares = SpareContainers(engine, config, APP_PORT, tasks)

    async def __call__(self, instance: InstanceEnv, stack: AsyncExitStack) -> Container:
        assert self._app.command is not None
        placeholders = instance.placeholders | {"port": str(APP_PORT), "dir": "/tmp"}
        env = replace(instance, placeholders=placeholders).env
        container = await self._spares.take(stack)
        container.tunnel.send_command(json.dumps([arguments(self._app.command, placeholders), env]).encode())
        return container


class ImageLauncher:
    """The launcher of the user's image, beside a container of ours that holds the tunnel.

    It joins that container's network and processes, so it has no other way out, and ends when the tunnel does.
    """

    def __init__(self, app: AppSpec, engine: Engine, image: str, labels: dict[str, str], tasks: TaskGroup) -> None:
        assert app.image is not None
        self._command = app.command
        self._image = app.image
        self._engine = engine
        self._labels = labels
        self._tasks = tasks
        # With its network set up after all, since that is what gives the app an /etc/hosts.
        config = confined(image, _INSIDE, labels) | {"NetworkDisabled": False}
        self._tunnels = SpareContainers(engine, config, app.image.port, tasks)

    async def __call__(self, instance: InstanceEnv, stack: AsyncExitStack) -> "ImageServer":
        name, tunnel = instance.placeholders["container"], await self._tunnels.take(stack)
        server = ImageServer(self._engine, name, tunnel)
        stack.push_async_callback(self._engine.remove, name)
        with anyio.CancelScope(shield=True):
            await self._engine.create(name, self._config(instance, tunnel))
            await self._tasks.start(server.run)
        return server

    def _config(self, instance: InstanceEnv, tunnel: Container) -> dict[str, Any]:
        image = self._image
        inside = replace(instance, placeholders=instance.placeholders | {"dir": image.mount or ""})
        host: dict[str, Any] = {
            "AutoRemove": True,
            "NetworkMode": f"container:{tunnel.name}",
            "PidMode": f"container:{tunnel.name}",
            "Memory": image.memory_mb * MIB,
            "MemorySwap": image.memory_mb * MIB,
            "PidsLimit": IMAGE_PROCESSES,
            "LogConfig": {"Type": "none"},
            "Mounts": [{"Type": "bind", "Source": str(instance.folder), "Target": image.mount}] if image.mount else [],
        }
        config: dict[str, Any] = {
            "Image": image.name,
            "Labels": self._labels,
            "Env": [f"{name}={value}" for name, value in inside.env.items()],
            "Cmd": arguments(self._command, inside.placeholders) if self._command else None,
            "WorkingDir": image.mount if self._command else None,
            "HostConfig": host,
        }
        if image.confined:
            ours = confined("", [], {})["HostConfig"]
            host |= {key: ours[key] for key in ("ReadonlyRootfs", "Tmpfs", "CapDrop", "SecurityOpt")}
            # As the owner of its folder, so that it can write there and we can remove what it wrote.
            config["User"] = f"{os.getuid()}:{os.getgid()}" if os.getuid() else NOBODY
            if not os.getuid():
                _give_to_nobody(instance.folder)
        return config


class ImageServer:
    """The container of the user's image that serves one instance."""

    def __init__(self, engine: Engine, name: str, tunnel: Container) -> None:
        self.port = tunnel.port
        self.is_ours = tunnel.is_ours
        self._engine = engine
        self._name = name
        self._tunnel = tunnel
        self._output = OutputTail()
        self._ended = False

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        async with self._engine.attach(self._name, self._output.add) as stream:
            await self._engine.start(self._name)
            task_status.started()
            with suppress(EngineError):
                async for data in stream:
                    self._output.add(data)
        self._ended = True

    async def output(self) -> str:
        return self._output()

    async def failure(self) -> str | None:
        return "its container ended" if self._ended or self._tunnel.ended else None


@asynccontextmanager
async def open_docker_launcher(
    app: AppSpec, docker: DockerConfig, run_id: str, scratch: Path
) -> AsyncIterator[Launcher]:
    launcher = ImageLauncher if app.image else PackageLauncher
    async with open_engine(docker.engine) as engine, anyio.create_task_group() as tasks:
        yield launcher(app, engine, docker.image, labels_for(run_id, scratch), tasks)
        tasks.cancel_scope.cancel()


def _give_to_nobody(folder: Path) -> None:
    user, group = map(int, NOBODY.split(":"))
    try:
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, user, group)
    except OSError as error:
        raise PlatformError(f"the instance's folder could not be given to the container: {describe(error)}") from None
