"""Giving a template, and then each instance, database servers of its own."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from signal import Signals

import anyio
import psutil

from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import HOST, reserved_port
from readproof.common.secrets import Secrets
from readproof.scorer.stores.address import Address
from readproof.workers.sandbox.databases.base import DatabaseServer
from readproof.workers.sandbox.databases.mariadb import Mariadb
from readproof.workers.sandbox.databases.postgresql import Postgresql
from readproof.workers.sandbox.databases.spec import DatabaseSpec, new_password

SERVER_KINDS: dict[str, type[DatabaseServer]] = {"postgresql": Postgresql, "mariadb": Mariadb}
_POLL_SECONDS = 0.03
_DISCARD_SECONDS = 2


class Databases:
    """The maker of an app's databases.

    Each has a server to itself, so an app can be its superuser and still reach no other instance's data. The template's
    server does not run once it is prepared. `seconds` limits each step of starting or stopping one.
    """

    def __init__(self, specs: Sequence[DatabaseSpec], secrets: Secrets, scratch: Path, seconds: float) -> None:
        self._specs = specs
        self._secrets = secrets
        self._scratch = scratch
        self._seconds = seconds

    @cached_property
    def _servers(self) -> list[DatabaseServer]:
        return [SERVER_KINDS[spec.kind](spec) for spec in self._specs]

    @asynccontextmanager
    async def preparing(self, template: Path) -> AsyncIterator[list[Address]]:
        """Empty databases, whose files are left in `template`. They hold the passwords of these addresses."""
        running = []
        async with AsyncExitStack() as stack:
            for number, server in enumerate(self._servers):
                (folder := template / f"database-{number}").mkdir(mode=0o700)
                await self._initialize(server, folder, password := new_password(self._secrets))
                running.append(await self._serve(server, folder, password, stack))
            yield [address for _, address in running]
            for number, (server, (process, address)) in enumerate(zip(self._servers, running, strict=True)):
                with suppress(ValueError), anyio.move_on_after(self._seconds):
                    folder = template / f"database-{number}"
                    await anyio.to_thread.run_sync(server.finish_template, folder, address, abandon_on_cancel=True)
                if await _signal(process, server.save_signal, self._seconds) != 0:
                    raise server.failure("its server did not shut down cleanly after app.prepare", process)

    async def start(self, template: Path, passwords: Sequence[str], stack: AsyncExitStack) -> list[Address]:
        """Copies of the prepared databases. Removing them is left to the stack."""
        addresses = []
        for number, (server, password) in enumerate(zip(self._servers, passwords, strict=True)):
            folder = Path(tempfile.mkdtemp(prefix="database-", dir=self._scratch))
            stack.push_async_callback(anyio.to_thread.run_sync, partial(shutil.rmtree, folder))
            copy = partial(shutil.copytree, symlinks=True, dirs_exist_ok=True, copy_function=shutil.copy)
            await anyio.to_thread.run_sync(copy, template / f"database-{number}", folder)
            addresses.append((await self._serve(server, folder, password, stack))[1])
        return addresses

    async def _initialize(self, server: DatabaseServer, folder: Path, password: str) -> None:
        cause = f"took over {self._seconds:g} seconds (app.start_seconds)"
        async with _started(server.init_command(folder, password), folder) as process:
            with anyio.move_on_after(self._seconds):
                if not (code := await process.wait()):
                    return
                cause = f"exited with {code}"
            raise server.failure(f"{server.init_program} {cause}", process)

    async def _serve(
        self, server: DatabaseServer, folder: Path, earlier_password: str, stack: AsyncExitStack
    ) -> tuple[ManagedProcess, Address]:
        port, spec = stack.enter_context(reserved_port()), server.spec
        address = Address(server.dialect, HOST, port, spec.user, new_password(self._secrets), spec.name)
        process = await stack.enter_async_context(_started(server.command(folder, address), folder))
        stack.push_async_callback(_signal, process, server.discard_signal, _DISCARD_SECONDS)
        heard = "nothing listens on its port"
        with anyio.move_on_after(self._seconds):
            while (code := process.exit_code) is None:
                try:
                    await (await anyio.connect_tcp(HOST, port)).aclose()
                    await anyio.to_thread.run_sync(server.take_over, folder, address, earlier_password)
                    return process, address
                except OSError:
                    pass
                except ValueError as error:
                    heard = str(error)
                await anyio.sleep(_POLL_SECONDS)
            raise server.failure(f"{server.server_program} exited with {code}", process)
        raise server.failure(f"it was not ready in {self._seconds:g} seconds (app.start_seconds): {heard}", process)


def _started(command: list[str], folder: Path) -> ManagedProcess:
    # Its temporary files go with its folder, and no locale that the machine lacks keeps it from starting.
    return ManagedProcess(command, folder, {"TMPDIR": ".", "LC_ALL": "C", "TZ": "UTC"})


async def _signal(process: ManagedProcess, signal: Signals, seconds: float) -> int | None:
    """Returns its exit code, if it exits in time."""
    with anyio.move_on_after(seconds, shield=True):
        if (pid := await process.pid()) and process.exit_code is None:
            with suppress(psutil.Error):
                psutil.Process(pid).send_signal(signal)
        await process.wait()
    return process.exit_code
