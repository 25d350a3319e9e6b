"""What serves a copy of the user's app, and the server that is a command on this machine."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from readproof.common.process.commands import Command, arguments, fill
from readproof.common.process.managed import ManagedProcess
from readproof.workers.sandbox.app import AppSpec


@dataclass(frozen=True)
class InstanceEnv:
    """One copy's folder, the values of its placeholders, and what its commands have in their environment."""

    folder: Path
    values: dict[str, str]
    env: dict[str, str]


class Server(Protocol):
    """What serves a copy, at `port` on our loopback."""

    port: int

    def output(self) -> str: ...

    def failure(self) -> str | None: ...

    def is_ours(self) -> bool:
        """Whether what answers at the port is what we started."""


# Starts a server, and leaves its ending to the stack.
Launch = Callable[[AppSpec, InstanceEnv, AsyncExitStack], Awaitable[Server]]


class CommandServer:
    def __init__(self, kept: ManagedProcess, port: int) -> None:
        self.port = port
        self.output = kept.output
        self._kept = kept

    @classmethod
    async def launch(cls, app: AppSpec, site: InstanceEnv, stack: AsyncExitStack) -> "CommandServer":
        assert app.command is not None
        return cls(await stack.enter_async_context(start_in(app.command, app, site)), int(site.values["port"]))

    def failure(self) -> str | None:
        """A command that exits with 0 has left a daemon behind."""
        return f"its command exited with {code}" if (code := self._kept.exit_code) else None

    def is_ours(self) -> bool:
        return self._kept.listens_on(self.port)


def app_env(app: AppSpec, site: InstanceEnv) -> dict[str, str]:
    return site.env | {name: fill(value, site.values | site.env) for name, value in app.env.items()}


def start_in(command: Command, app: AppSpec, site: InstanceEnv) -> ManagedProcess:
    return ManagedProcess(arguments(command, site.values), site.folder, app_env(app, site))
