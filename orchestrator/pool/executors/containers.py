"""The orchestrator's part in the Docker sandbox: having the image built, and removing what workers left."""

import os
import time
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.process.portable import this_place
from readproof.common.process.scratch import in_use
from readproof.workers.protocol import WorkerConfig
from readproof.workers.sandbox.app import DockerConfig
from readproof.workers.sandbox.compose.images import with_images
from readproof.workers.sandbox.docker import leftovers
from readproof.workers.sandbox.docker.container import INSTANCE, OWNER, PLACE, RUN
from readproof.workers.sandbox.docker.engine import EngineError, NoEngine, engine_socket, open_engine
from readproof.workers.sandbox.docker.image import ensure_image

# Far more than a container takes from its creation to its start.
STALE_SECONDS = 300


async def prepare(config: WorkerConfig) -> WorkerConfig:
    """With this machine's engine, and the images that the app needs."""
    app = config.app
    try:
        socket = engine_socket()
        async with open_engine(socket) as engine:
            if app.compose is None:
                return replace(config, docker=DockerConfig(socket, await ensure_image(engine, app)))
            compose = await with_images(app.compose, engine, socket, config.secrets)
    except NoEngine as error:
        instead = (
            "start one, or set DOCKER_HOST" if app.compose else "start one, set DOCKER_HOST, or use --sandbox process"
        )
        raise InputError(f"{error}; {instead}") from None
    assert compose.project is not None
    return replace(config, app=replace(app, compose=compose), docker=DockerConfig(socket, compose.project.image))


def local_image_id(name: str) -> str:
    """Planning is not async, and may be called from inside an event loop or outside one."""

    async def ask() -> str | None:
        async with open_engine(engine_socket()) as engine:
            return await engine.image_id(name)

    try:
        with start_blocking_portal() as portal:
            found = portal.call(ask)
    except (NoEngine, EngineError) as error:
        raise InputError(f"app.image: {error}") from None
    if found is None:
        raise InputError(f"app.image: the engine has no image {name!r}; build or pull it first")
    return found


async def remove_abandoned(socket: str, *, dry_run: bool = False) -> list[str]:
    """Says of each container, network and volume what it was."""
    async with open_engine(socket) as engine:
        containers = await engine.containers(OWNER)
        alive = {found["Labels"].get(INSTANCE) for found in containers if found["State"] == "running"}
        named = [("container", found["Id"][:12], found) for found in containers]
        for kind in ("network", "volume"):
            named += [(kind, found["Name"], found) for found in await engine.listed(f"{kind}s", OWNER)]
        left = [(kind, name, found) for kind, name, found in named if _is_abandoned(found, alive - {None})]
        if not dry_run:
            for name, folder in {f["Labels"].get(INSTANCE): _folder(f) for _, _, f in left}.items():
                if name:
                    await leftovers.remove(engine, f"{INSTANCE}={name}", folder)
            await leftovers.remove_containers(engine, [found for kind, _, found in left if kind == "container"])
    return [f"{kind} {name} of run {found['Labels'].get(RUN)}" for kind, name, found in left]


def _folder(found: dict[str, Any]) -> Path:
    """The scratch folder of its worker."""
    return Path(os.fsdecode(unquote_to_bytes(urlsplit(found["Labels"][OWNER]).path)))


def _is_abandoned(found: dict[str, Any], running_instances: Collection[str]) -> bool:
    if found["Labels"].get(PLACE) == this_place():
        try:
            return not in_use(_folder(found))
        except OSError:
            return False
    # Its owner cannot be seen from here. But what runs is taken to have its worker still, since it ends with it.
    if found.get("State") == "running" or found["Labels"].get(INSTANCE) in running_instances:
        return False
    created = found.get("Created") or found["CreatedAt"]
    seconds = datetime.fromisoformat(created).timestamp() if isinstance(created, str) else created
    return bool(time.time() - seconds > STALE_SECONDS)
