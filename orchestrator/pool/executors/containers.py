"""The orchestrator's part in the Docker sandbox: having the image built, and removing what workers left."""

import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from anyio.from_thread import start_blocking_portal

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError
from readproof.common.process.portable import this_place
from readproof.common.process.scratch import in_use
from readproof.workers.sandbox.app import AppSpec, DockerConfig
from readproof.workers.sandbox.docker.container import OWNER, PLACE, RUN, owner_label
from readproof.workers.sandbox.docker.engine import Engine, EngineError, NoEngine, engine_socket, open_engine
from readproof.workers.sandbox.docker.image import ensure_image

# Far more than a container takes from its creation to its start.
STALE_SECONDS = 300


async def prepare(app: AppSpec) -> DockerConfig:
    try:
        socket = engine_socket()
        async with open_engine(socket) as engine:
            return DockerConfig(socket, await ensure_image(engine, app))
    except NoEngine as error:
        raise InputError(f"{error}; start one, set DOCKER_HOST, or use --sandbox process") from None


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


async def remove_owned(socket: str, scratch: Path) -> None:
    """The containers of one worker, which has ended."""
    async with open_engine(socket) as engine:
        await _remove(engine, await engine.containers(f"{OWNER}={owner_label(scratch)}"))


async def remove_abandoned(socket: str, *, dry_run: bool = False) -> list[str]:
    """Says of each container what it was."""
    async with open_engine(socket) as engine:
        left = list(filter(_is_abandoned, await engine.containers(OWNER)))
        if not dry_run:
            await _remove(engine, left)
    return [f"container {found['Id'][:12]} of run {found['Labels'].get(RUN)}" for found in left]


async def _remove(engine: Engine, containers: list[dict[str, Any]]) -> None:
    async with task_group() as tasks:
        for container in containers:
            tasks.start_soon(engine.remove, container["Id"])


def _is_abandoned(container: dict[str, Any]) -> bool:
    found = container["Labels"]
    if found.get(PLACE) == this_place():
        try:
            return not in_use(Path(os.fsdecode(unquote_to_bytes(urlsplit(found[OWNER]).path))))
        except OSError:
            return False
    # Its owner cannot be seen from here. But one that runs still has its worker, since it ends with it.
    return container["State"] != "running" and time.time() - float(container["Created"]) > STALE_SECONDS
