"""The app that is a command on this machine."""

import re
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path

import anyio

from readproof.common.errors import PlatformError, last_lines
from readproof.common.process.commands import InstanceEnv, arguments, fill
from readproof.common.process.managed import ForkServer, ManagedProcess
from readproof.common.process.ports import HOST
from readproof.workers.sandbox.app import AppSpec, Launcher


class CommandServer:
    """The process that serves one instance."""

    def __init__(self, process: ManagedProcess, port: int, *, given_socket: bool) -> None:
        self.port = port
        self.output = process.output
        self._process = process
        self._given_socket = given_socket

    def failure(self) -> str | None:
        """A command that exits with 0 has left a daemon behind."""
        return f"its command exited with {code}" if (code := self._process.exit_code) else None

    def is_ours(self) -> bool:
        return self._given_socket or self._process.listens_on(self.port)


@asynccontextmanager
async def open_command_launcher(app: AppSpec, scratch: Path) -> AsyncIterator[Launcher]:
    """With `preload`, each instance is a fork of a process that starts importing now."""
    fork_server, importing = None, anyio.Lock()

    async def launch(instance: InstanceEnv, stack: AsyncExitStack) -> CommandServer:
        assert app.command is not None
        if fork_server:
            async with importing:
                await _wait_for_imports(fork_server, app)
        port, descriptors = int(instance.placeholders["port"]), {}
        command = arguments(app.command, instance.placeholders)
        with ExitStack() as ours:
            if app.takes_socket:
                listener = ours.enter_context(socket.create_server((HOST, port)))
                descriptors[int(instance.placeholders["fd"])] = listener.fileno()
            process = ManagedProcess(
                command, instance.folder, instance.env, descriptors=descriptors, fork_server=fork_server
            )
        return CommandServer(await stack.enter_async_context(process), port, given_socket=app.takes_socket)

    async with AsyncExitStack() as lifetime:
        if app.preload:
            fork_server = await lifetime.enter_async_context(ForkServer(app.preload, scratch, _shared_env(app)))
        yield launch


async def _wait_for_imports(fork_server: ForkServer, app: AppSpec) -> None:
    cause = f"took over {app.start_seconds:g} seconds (app.start_seconds)"
    with anyio.move_on_after(app.start_seconds):
        if await fork_server.wait_until_ready():
            return
        cause = "could not be imported"
    raise PlatformError(f"the app did not start: app.preload {cause}", last_lines(fork_server.output(), 20))


def _shared_env(app: AppSpec) -> dict[str, str]:
    """Those of the app's variables that are the same for every instance."""
    filled = {name: fill(value, {"python": sys.executable, "here": app.here}) for name, value in app.env.items()}
    return {name: value for name, value in filled.items() if not re.search(r"\{\w+\}", value)}
