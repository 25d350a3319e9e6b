"""One container, from its creation to its removal."""

import secrets
import sys
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import anyio
from anyio.abc import SocketAttribute

from readproof.common.errors import PlatformError, describe, last_line
from readproof.common.files import MIB
from readproof.common.process.ports import HOST
from readproof.workers.sandbox.app import START_SECONDS
from readproof.workers.sandbox.docker.engine import Engine, EngineError
from readproof.workers.sandbox.docker.tunnel import Tunnel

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


class Container:
    """`ports` maps each port inside it to the one on our loopback that leads there."""

    def __init__(self, engine: Engine, config: dict[str, Any], ports: tuple[int, ...]) -> None:
        self._engine = engine
        self._config = config
        self._life = anyio.CancelScope()
        self._settled = anyio.Event()
        self._gone = anyio.Event()
        self._failure: str | None = None
        self._last_words = ""
        self._leak: str | None = None
        # Named by us, so that it can be removed even if we never hear that it was created.
        self.name = f"readproof-{secrets.token_hex(8)}"
        self.tunnel = Tunnel()
        self.ports = dict.fromkeys(ports, 0)

    @property
    def ended(self) -> bool:
        return self._failure is not None

    async def live(self) -> None:
        try:
            with self._life:
                await self._run()
        except Exception as error:  # noqa: BLE001 - it shares a task group with every other container
            self._failure = describe(error)
        finally:
            self._failure = self._failure or self._last_words or "its container ended"
            self._settled.set()
            with anyio.CancelScope(shield=True):
                await self._remove()

    async def started(self) -> None:
        with anyio.move_on_after(START_SECONDS):
            await self._settled.wait()
        if self.ended or not self._settled.is_set():
            raise PlatformError(f"the app copy did not start: {self._failure or 'its container did not answer'}")

    async def destroy(self) -> str | None:
        self._life.cancel()
        with anyio.CancelScope(shield=True):
            await self._gone.wait()
        return self._leak

    async def _run(self) -> None:
        # Shielded: the engine goes on with a call that we give up, and could finish after our removal.
        with anyio.CancelScope(shield=True):
            await self._engine.create(self.name, self._config)
        async with AsyncExitStack() as stack:
            stream = await stack.enter_async_context(self._engine.attach(self.name, self._hear))
            with anyio.CancelScope(shield=True):
                await self._engine.start(self.name)
            listeners = {
                port: await stack.enter_async_context(await anyio.create_tcp_listener(local_host=HOST))
                for port in self.ports
            }
            async with anyio.create_task_group() as tasks:
                for port, listener in listeners.items():
                    self.ports[port] = listener.extra(SocketAttribute.local_port)
                    tasks.start_soon(listener.serve, partial(self.tunnel.carry, port))
                tasks.start_soon(self._await_ready)
                await self.tunnel.run(stream)
                tasks.cancel_scope.cancel()

    async def _await_ready(self) -> None:
        await self.tunnel.ready.wait()
        self._settled.set()

    def _hear(self, data: bytes) -> None:
        text = data.decode(errors="replace")
        self._last_words = last_line(text) or self._last_words
        print(text, end="", file=sys.stderr, flush=True)

    async def _remove(self) -> None:
        try:
            await self._engine.remove(self.name)
        except EngineError as error:
            self._leak = f"container {self.name} was not removed: {describe(error)}"
        finally:
            self._gone.set()
