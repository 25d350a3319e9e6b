"""One container: its labels, its confinement, and its life from creation to removal."""

import secrets
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketAttribute

from readproof.common.errors import PlatformError, describe
from readproof.common.files import MIB
from readproof.common.process.portable import this_place
from readproof.common.process.ports import HOST
from readproof.workers.sandbox.docker.engine import Engine, EngineError
from readproof.workers.sandbox.docker.tunnel import Tunnel

# The labels by which a sweep tells the containers of a live run from leftovers.
RUN = "readproof.run"
# The scratch folder of the worker that started it, which is locked for as long as that worker is in use.
OWNER = "readproof.owner"
# Where that path has a meaning. Several machines and containers can share one engine.
PLACE = "readproof.place"
# The instance of a Compose project that it belongs to.
INSTANCE = "readproof.instance"


def owner_label(scratch: Path) -> str:
    """A label is UTF-8 text, and a path need not be."""
    return scratch.as_uri()


def labels_for(run_id: str, scratch: Path) -> dict[str, str]:
    return {RUN: run_id, OWNER: owner_label(scratch), PLACE: this_place()}


START_SECONDS = 60
OUTPUT_BYTES = 65536
MEMORY_BYTES = 256 * MIB
PROCESSES = 128
NOBODY = "65534:65534"


def confined(image: str, command: list[str], labels: dict[str, str]) -> dict[str, Any]:
    return {
        "Image": image,
        "Entrypoint": command,
        "Labels": labels,
        "User": NOBODY,
        # Its input closes when the worker's attachment does, however the worker ended.
        "OpenStdin": True,
        "StdinOnce": True,
        # Spares the engine from preparing a network that would then be empty.
        "NetworkDisabled": True,
        "HostConfig": {
            "AutoRemove": True,
            "NetworkMode": "none",
            "IpcMode": "none",
            "ReadonlyRootfs": True,
            "Tmpfs": {"/tmp": "size=64m,mode=1777"},
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "Memory": MEMORY_BYTES,
            "MemorySwap": MEMORY_BYTES,
            "PidsLimit": PROCESSES,
            # Its output is the tunnel, with the app's records in it.
            "LogConfig": {"Type": "none"},
        },
    }


class OutputTail:
    """The end of what a container has printed."""

    def __init__(self) -> None:
        self._data = b""

    def add(self, data: bytes) -> None:
        self._data = (self._data + data)[-OUTPUT_BYTES:]

    def __call__(self) -> str:
        return self._data.decode(errors="replace")


class Container:
    """A container of our image, and the `port` on our loopback that its tunnel leads to the app's port inside."""

    def __init__(self, engine: Engine, config: dict[str, Any], app_port: int) -> None:
        self._engine = engine
        self._config = config
        self._app_port = app_port
        self._life = anyio.CancelScope()
        self._started_or_failed = anyio.Event()
        self._removed = anyio.Event()
        # Why it has ended, once it has.
        self.ended: str | None = None
        self._leak: str | None = None
        # Named by us, so that it can be removed even if we never hear that it was created.
        self.name = f"readproof-{secrets.token_hex(8)}"
        self.tunnel = Tunnel()
        self._output = OutputTail()
        self.port = 0

    async def output(self) -> str:
        return self._output()

    async def failure(self) -> str | None:
        return self.ended

    def is_ours(self) -> bool:
        """Nothing else is in its network."""
        return True

    async def run(self) -> None:
        """Its whole life, from creation to removal."""
        try:
            with self._life:
                await self._serve()
        except Exception as error:  # noqa: BLE001 - it shares a task group with every other container
            self.ended = describe(error)
        finally:
            self.ended = self.ended or "its container ended"
            self._started_or_failed.set()
            with anyio.CancelScope(shield=True):
                await self._remove()

    async def wait_until_started(self) -> None:
        with anyio.move_on_after(START_SECONDS):
            await self._started_or_failed.wait()
        if self.ended or not self._started_or_failed.is_set():
            cause = self.ended or "its container did not answer"
            raise PlatformError(f"the app did not start: {cause}", self._output())

    async def destroy(self) -> None:
        self._life.cancel()
        with anyio.CancelScope(shield=True):
            await self._removed.wait()
        if self._leak:
            raise PlatformError(self._leak)

    async def _serve(self) -> None:
        # Shielded: the engine goes on with a call that we give up, and could finish after our removal.
        with anyio.CancelScope(shield=True):
            await self._engine.create(self.name, self._config)
        async with self._engine.attach(self.name, self._output.add) as stream:
            with anyio.CancelScope(shield=True):
                await self._engine.start(self.name)
            async with await anyio.create_tcp_listener(local_host=HOST) as listener, anyio.create_task_group() as tasks:
                self.port = listener.extra(SocketAttribute.local_port)
                tasks.start_soon(listener.serve, partial(self.tunnel.carry, self._app_port))
                tasks.start_soon(self._note_ready)
                await self.tunnel.serve(stream)
                tasks.cancel_scope.cancel()

    async def _note_ready(self) -> None:
        await self.tunnel.ready.wait()
        self._started_or_failed.set()

    async def _remove(self) -> None:
        try:
            await self._engine.remove(self.name)
        except EngineError as error:
            self._leak = f"container {self.name} was not removed: {describe(error)}"
        finally:
            self._removed.set()
