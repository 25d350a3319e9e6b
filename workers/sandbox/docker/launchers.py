"""The user's image, run beside a container of ours that holds the tunnel.

It joins that one's network and processes, so it has no other way out, and ends when the tunnel does.
"""

import os
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from readproof.common.errors import PlatformError, describe
from readproof.common.files import MIB
from readproof.common.process.commands import arguments
from readproof.workers.sandbox.app import AppSpec
from readproof.workers.sandbox.command import InstanceEnv, app_env
from readproof.workers.sandbox.docker.container import NOBODY, Container, confined
from readproof.workers.sandbox.docker.engine import Engine, EngineError
from readproof.workers.sandbox.docker.sandbox import Spares

PROCESSES = 1024
_OUTPUT_BYTES = 65536


class ImageLauncher:
    def __init__(self, app: AppSpec, engine: Engine, image: str, labels: dict[str, str], tasks: TaskGroup) -> None:
        assert app.image is not None
        self._image = app.image
        self._engine = engine
        self._labels = labels
        self._tasks = tasks
        # With its network set up after all, since that is what gives the app an /etc/hosts.
        config = confined(image, ["python3", "-E", "-m", "inside"], labels) | {"NetworkDisabled": False}
        self._tunnels = Spares(engine, config, (app.image.port,), tasks)

    async def __call__(self, app: AppSpec, site: InstanceEnv, stack: AsyncExitStack) -> "ImageServer":
        tunnel = await self._tunnels.take()
        stack.push_async_callback(_destroy, tunnel)
        server = ImageServer(self._engine, site.values["container"], tunnel, tunnel.ports[self._image.port])
        stack.push_async_callback(self._engine.remove, site.values["container"])
        with anyio.CancelScope(shield=True):
            await self._engine.create(site.values["container"], self._config(app, site, tunnel))
            await self._tasks.start(server.watch)
        return server

    def _config(self, app: AppSpec, site: InstanceEnv, tunnel: Container) -> dict[str, Any]:
        image = self._image
        inside = replace(site, values=site.values | {"dir": image.mount or ""})
        host: dict[str, Any] = {
            "AutoRemove": True,
            "NetworkMode": f"container:{tunnel.name}",
            "PidMode": f"container:{tunnel.name}",
            "Memory": image.memory_mb * MIB,
            "MemorySwap": image.memory_mb * MIB,
            "PidsLimit": PROCESSES,
            "LogConfig": {"Type": "none"},
            "Mounts": [{"Type": "bind", "Source": str(site.folder), "Target": image.mount}] if image.mount else [],
        }
        config: dict[str, Any] = {
            "Image": image.name,
            "Labels": self._labels,
            "Env": [f"{name}={value}" for name, value in app_env(app, inside).items()],
            "Cmd": arguments(app.command, inside.values) if app.command else None,
            "WorkingDir": image.mount if app.command else None,
            "HostConfig": host,
        }
        if image.confined:
            ours = confined("", [], {})["HostConfig"]
            host |= {key: ours[key] for key in ("ReadonlyRootfs", "Tmpfs", "CapDrop", "SecurityOpt")}
            # As the owner of its folder, so that it can write there and we can remove what it wrote.
            config["User"] = f"{os.getuid()}:{os.getgid()}" if os.getuid() else NOBODY
            if not os.getuid():
                _give_away(site.folder)
        return config


class ImageServer:
    def __init__(self, engine: Engine, name: str, tunnel: Container, port: int) -> None:
        self.port = port
        self._engine = engine
        self._name = name
        self._tunnel = tunnel
        self._output = b""
        self._ended = False

    async def watch(self, *, task_status: TaskStatus[None]) -> None:
        async with self._engine.attach(self._name, self._hear) as stream:
            await self._engine.start(self._name)
            task_status.started()
            with suppress(EngineError):
                async for data in stream:
                    self._hear(data)
        self._ended = True

    def output(self) -> str:
        return self._output.decode(errors="replace")

    def failure(self) -> str | None:
        return "its container ended" if self._ended or self._tunnel.ended else None

    def is_ours(self) -> bool:
        """Nothing else is in its network."""
        return True

    def _hear(self, data: bytes) -> None:
        self._output = (self._output + data)[-_OUTPUT_BYTES:]


async def _destroy(tunnel: Container) -> None:
    if leak := await tunnel.destroy():
        raise PlatformError(leak)


def _give_away(folder: Path) -> None:
    user, group = map(int, NOBODY.split(":"))
    try:
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, user, group)
    except OSError as error:
        raise PlatformError(f"the copy's folder could not be given to the container: {describe(error)}") from None
