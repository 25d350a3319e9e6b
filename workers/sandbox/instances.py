"""Making instances of an app: a fresh folder, its set-up, and then a server that answers."""

import shutil
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path

import anyio
import msgspec

from readproof.common.errors import PlatformError, describe, last_lines
from readproof.common.http import get
from readproof.common.process.commands import Command, InstanceEnv, arguments
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import HOST, reserved_port
from readproof.common.secrets import Secrets
from readproof.workers.sandbox.app import AppSpec, InstanceSpec, Launcher, Server
from readproof.workers.sandbox.databases.servers import Databases

_POLL_SECONDS = 0.05
_SETTLE_POLL_SECONDS = 0.2
# How a shell exits when it finds no such program, or may not run it.
_NOT_RUN = (126, 127)


class Instance:
    """One running instance of an app, with its stores bound to it."""

    def __init__(self, app: AppSpec, env: InstanceEnv, server: Server, resources: AsyncExitStack) -> None:
        self.address = (HOST, server.port)
        self.stores = tuple(store.bind(env, f"http://{HOST}:{server.port}") for store in app.stores)
        self.failure = server.failure
        self._app = app
        self._env = env
        self._resources = resources

    async def wait_until_idle(self) -> str | None:
        """Run the app's `settle` command, if it has one, until it succeeds. Returns why it never did."""
        if (command := self._app.settle_command) is None:
            return None
        env, last = self._env, "it did not exit"
        with anyio.move_on_after(self._app.settle_limit):
            while True:
                async with ManagedProcess(arguments(command, env.placeholders), env.folder, env.env) as process:
                    if not (code := await process.wait()):
                        return None
                    last = f"it exited with {code}: {last_lines(process.output())}".removesuffix(": ")
                if code in _NOT_RUN or self.failure():
                    return f"app.settle could not be run: {last}"
                await anyio.sleep(_SETTLE_POLL_SECONDS)
        return f"app.settle did not succeed in {self._app.settle_limit:g} seconds (app.settle_limit): {last}"

    async def destroy(self) -> str | None:
        """Never raises, and runs even under cancellation. Returns why the instance may still be there."""
        try:
            with anyio.CancelScope(shield=True):
                await self._resources.aclose()
        except (OSError, PlatformError) as error:
            return f"an app instance was not removed: {describe(error)}"
        return None


class Sandbox:
    """The maker of an app's instances. `launch` decides where their servers run."""

    def __init__(self, app: AppSpec, secrets: Secrets, scratch: Path, launch: Launcher) -> None:
        self._app = app
        self._secrets = secrets
        self._scratch = scratch
        self._launch = launch
        self._databases = Databases(app.databases, secrets, scratch, app.start_seconds)
        self._template: Path | None = None
        self._preparing = anyio.Lock()

    async def start(self, spec: InstanceSpec) -> Instance:
        """An instance that nobody has used. If this fails or is cancelled, nothing of it is left."""
        app, resources = self._app, AsyncExitStack()
        try:
            folder = Path(tempfile.mkdtemp(prefix="instance-", dir=self._scratch))
            resources.push_async_callback(lambda: anyio.to_thread.run_sync(shutil.rmtree, folder))
            if app.seed or app.prepare or app.databases:
                copy = partial(shutil.copytree, symlinks=True, dirs_exist_ok=True)
                await anyio.to_thread.run_sync(copy, await self._prepared_template(), folder)
            env = self._env(folder, spec, resources, await self._databases.start(resources))
            if app.setup:
                # What it leaves running, such as a job queue, lives as long as the instance.
                await self._run("setup", app.setup, env, resources)
            server = await self._launch(env, resources)
            if app.ready_path:
                await self._wait_until_ready(server)
            return Instance(app, env, server, resources)
        except BaseException as error:
            if isinstance(error, PlatformError):
                error.output = last_lines(self._secrets.hide(error.output), 20)
            with anyio.CancelScope(shield=True), suppress(OSError, PlatformError):
                await resources.aclose()
            raise

    async def _prepared_template(self) -> Path:
        async with self._preparing:
            if self._template is None:
                folder = Path(tempfile.mkdtemp(prefix="template-", dir=self._scratch))
                await anyio.to_thread.run_sync(self._copy_seed, folder)
                async with self._databases.preparing() as databases, AsyncExitStack() as stack:
                    if self._app.prepare:
                        env = self._env(folder, InstanceSpec({}, ""), stack, databases)
                        await self._run("prepare", self._app.prepare, env, stack)
                self._template = folder
            return self._template

    def _copy_seed(self, folder: Path) -> None:
        for name in self._app.seed_files:
            source = Path(self._app.seed, name)
            if source.is_dir() and not source.is_symlink():
                (folder / name).mkdir()
                shutil.copymode(source, folder / name)
            else:
                shutil.copy2(source, folder / name, follow_symlinks=False)

    def _env(self, folder: Path, spec: InstanceSpec, stack: AsyncExitStack, databases: dict[str, str]) -> InstanceEnv:
        app = self._app
        port, port2 = (str(stack.enter_context(reserved_port())) for _ in range(2))
        placeholders = {
            "port": str(app.image.port) if app.image else port,
            "port2": port2,
            "fd": "3",
            "dir": str(folder),
            "url": spec.origin,
            "here": app.here,
            "python": sys.executable,
            "container": f"readproof-{self._scratch.name[-8:]}-{folder.name}",
        }
        variables = {
            "READPROOF_PARAMETERS": msgspec.json.encode(spec.parameters).decode(),
            "READPROOF_CREDENTIAL_SHA256": spec.credential_digest,
        }
        return InstanceEnv(folder, placeholders | databases, variables | self._secrets.values, app.env)

    async def _run(self, key: str, command: Command, env: InstanceEnv, stack: AsyncExitStack) -> None:
        process = ManagedProcess(arguments(command, env.placeholders), env.folder, env.env)
        await stack.enter_async_context(process)
        cause = f"took over {self._app.start_seconds:g} seconds (app.start_seconds)"
        with anyio.move_on_after(self._app.start_seconds):
            if not (code := await process.wait()):
                return
            cause = f"exited with {code}"
        raise PlatformError(f"the app did not start: app.{key} {cause}", process.output())

    async def _wait_until_ready(self, server: Server) -> None:
        path, heard, failure = self._app.ready_path, "nothing listens on its port", None

        def status_of_page() -> int:
            with get(f"http://{HOST}:{server.port}{path}", {}, self._app.start_seconds + 1) as response:
                return response.status

        with anyio.move_on_after(self._app.start_seconds):
            while (failure := server.failure()) is None:
                try:
                    status = await anyio.to_thread.run_sync(status_of_page, abandon_on_cancel=True)
                except ConnectionRefusedError:
                    pass
                except (OSError, HTTPException):
                    heard = f"a request for {path} is closed without an answer"
                else:
                    if status < 400 or status in (401, 403):
                        if server.is_ours():
                            return
                        failure = "its port is served by a process that its command did not start"
                        break
                    heard = f"{path} answers {status}"
                await anyio.sleep(_POLL_SECONDS)
        failure = failure or f"it was not ready in {self._app.start_seconds:g} seconds: {heard}"
        raise PlatformError(f"the app did not start: {failure}", server.output())
