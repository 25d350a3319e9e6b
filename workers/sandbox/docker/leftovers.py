"""Removing the containers, networks and volumes that have a label.

Run with an engine's socket and a worker's scratch folder, it removes all that the worker made.
"""

import os
import secrets
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio

from readproof.common.concurrency import task_group
from readproof.workers.sandbox.docker.container import INSTANCE, OWNER, owner_label
from readproof.workers.sandbox.docker.engine import Engine, EngineError, open_engine

# The engine goes on making what a killed Compose asked for.
_LATE_SECONDS = 0.5


async def remove(engine: Engine, label: str, folder: Path) -> bool:
    """Returns whether there was anything. `folder` is where those containers may have written."""
    containers = await engine.containers(label)
    images = {container["ImageID"]: container["Labels"] for container in containers if INSTANCE in container["Labels"]}
    found = bool(containers)
    while containers:
        await remove_containers(engine, containers)
        containers = await engine.containers(label)
    if images and os.getuid() and await anyio.Path(folder).exists():
        await _hand_over(engine, folder, images)
    for kind in ("networks", "volumes"):
        for thing in await engine.listed(kind, label):
            await engine.remove_listed(kind, thing["Name"])
            found = True
    return found


async def remove_containers(engine: Engine, containers: Sequence[dict[str, Any]]) -> None:
    async with task_group() as tasks:
        for container in containers:
            tasks.start_soon(engine.remove, container["Id"])


async def _hand_over(engine: Engine, folder: Path, images: Mapping[str, dict[str, str]]) -> None:
    """Only root can remove what a container wrote as another user, so one of their images opens that to us."""
    for image, labels in images.items():
        if await anyio.to_thread.run_sync(_is_removable, folder):
            return
        name, mount = f"readproof-{secrets.token_hex(6)}", {"Type": "bind", "Source": str(folder), "Target": "/left"}
        config = {
            "Image": image,
            "Entrypoint": ["chmod", "-R", "a+rwX,-t", "/left"],
            "User": "0",
            "Labels": {key: value for key, value in labels.items() if key.startswith("readproof.")},
            "HostConfig": {"Mounts": [mount], "NetworkMode": "none"},
        }
        # An image may have no such program.
        with suppress(EngineError):
            await engine.create(name, config)
            await engine.start(name)
            await engine.wait(name)
        await engine.remove(name)


def _is_removable(folder: Path) -> bool:
    inside = (Path(parent, name) for parent, folders, _ in os.walk(folder) for name in folders)
    return all(path.lstat().st_uid == os.getuid() or path.stat().st_mode & 0o7 == 0o7 for path in (folder, *inside))


async def remove_owned(socket: str, scratch: Path) -> None:
    """All that one worker made, which has ended."""
    async with open_engine(socket) as engine:
        await remove(engine, f"{OWNER}={owner_label(scratch)}", scratch)


async def _after_a_kill(socket: str, scratch: Path) -> None:
    async with open_engine(socket) as engine:
        while await remove(engine, f"{OWNER}={owner_label(scratch)}", scratch):  # noqa: ASYNC110
            await anyio.sleep(_LATE_SECONDS)


if __name__ == "__main__":
    anyio.run(_after_a_kill, sys.argv[1], Path(sys.argv[2]))
