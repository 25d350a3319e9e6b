"""The app that is a command on this machine."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path

import anyio

from readproof.common.errors import PlatformError
from readproof.common.process.commands import InstanceEnv, arguments
from readproof.common.process.managed import ForkServer, ManagedProcess
from readproof.common.process.portable import FORKS_ARE_SAFE
from readproof.common.process.ports import HOST
from readproof.workers.sandbox.app import AppSpec, Launcher, takes_socket


class CommandServer:
    """The process that serves one instance."""

    def __init__(self, process: ManagedProcess, port: int, *, given_socket: bool) -> None:
        self.port = port
        self._process = process
        self._given_socket = given_socket

    async def output(self) -> str:
        return self._process.output()

    async def failure(self) -> str | None:
        """A command that exits with 0 has left a daemon behind."""
        return f"its command exited with {code}" if (code := self._process.exit_code) else None

    def is_ours(self) -> bool:
        return self._given_socket or self._process.listens_on(self.port)


@asynccontextmanager
async def open_command_launcher(app: AppSpec, scratch: Path) -> AsyncIterator[Launcher]:
    """With `preload`, each instance is a fork of a process that starts importing now."""
    fork_server, importing, given_socket = None, anyio.Lock(), takes_socket(app.command, app.env)

    async def launch(instance: InstanceEnv, stack: AsyncExitStack) -> CommandServer:
        assert app.command is not None
        if fork_server:
            async with importing:
                await _wait_for_imports(fork_server, app)
        port, descriptors = int(instance.placeholders["port"]), {}
        command = arguments(app.command, instance.placeholders)
        with ExitStack() as ours:
            if given_socket:
                listener = ours.enter_context(socket.create_server((HOST, port)))
                descriptors[int(instance.placeholders["fd"])] = listener.fileno()
            process = ManagedProcess(
                command, instance.folder, instance.env, descriptors=descriptors, fork_server=fork_server
            )
        return CommandServer(await stack.enter_async_context(process), port, given_socket=given_socket)

    async with AsyncExitStack() as lifetime:
        if app.preload and FORKS_ARE_SAFE:
            fork_server = await lifetime.enter_async_context(ForkServer(app.preload, scratch, app.shared_env))
        yield launch


async def _wait_for_imports(fork_server: ForkServer, app: AppSpec) -> None:
    cause = f"took over {app.start_seconds:g} seconds (app.start_seconds)"
    with anyio.move_on_after(app.start_seconds):
        if await fork_server.wait_until_ready():
            return
        cause = "could not be imported"
    raise PlatformError(f"the app did not start: app.preload {cause}", fork_server.output())
