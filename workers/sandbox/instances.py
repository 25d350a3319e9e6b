"""Copies of the user's app: a fresh folder from the seed, its set-up, and then a command or an image serving it."""

import os
import shutil
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import anyio
import httpx
import msgspec
from msgspec.structs import replace

from readproof.common.errors import PlatformError, describe
from readproof.common.process.commands import Command, arguments, fill
from readproof.common.process.managed import last_lines
from readproof.common.process.ports import HOST, reserved_port
from readproof.common.secrets import Secrets
from readproof.scorer.stores.kinds import CommandStore, FileStore, HttpStore, SqliteStore, Store
from readproof.workers.sandbox.app import AppSpec, InstanceSpec
from readproof.workers.sandbox.command import InstanceEnv, Launch, Server, app_env, start_in

_POLL_SECONDS = 0.05


class OwnCopy:
    def __init__(self, app: AppSpec, site: InstanceEnv, server: Server, stack: AsyncExitStack) -> None:
        self.address = (HOST, server.port)
        self.entry_path = app.entry_path
        self.stores = tuple(_placed(store, app, site, server.port) for store in app.stores)
        self.failure = server.failure
        self._stack = stack

    async def destroy(self) -> str | None:
        try:
            with anyio.CancelScope(shield=True):
                await self._stack.aclose()
        except (OSError, PlatformError) as error:
            return f"an app copy was not removed: {describe(error)}"
        return None


class OwnSandbox:
    def __init__(self, app: AppSpec, secrets: Secrets, scratch: Path, launch: Launch) -> None:
        self._app = app
        self._secrets = secrets
        self._scratch = scratch
        self._launch = launch
        self._template: Path | None = None
        self._preparing = anyio.Lock()

    async def start(self, order: InstanceSpec) -> OwnCopy:
        template = await self._prepared()
        stack = AsyncExitStack()
        try:
            folder = Path(tempfile.mkdtemp(prefix="copy-", dir=self._scratch))
            stack.push_async_callback(lambda: anyio.to_thread.run_sync(shutil.rmtree, folder))
            await anyio.to_thread.run_sync(lambda: shutil.copytree(template, folder, symlinks=True, dirs_exist_ok=True))
            site = self._site(folder, order, stack)
            if self._app.setup:
                # What it leaves running, such as a database, lives as long as the copy.
                await self._run("setup", self._app.setup, site, stack)
            server = await self._launch(self._app, site, stack)
            await self._await_ready(server)
            return OwnCopy(self._app, site, server, stack)
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(OSError, PlatformError):
                await stack.aclose()
            raise

    async def _prepared(self) -> Path:
        async with self._preparing:
            if self._template is None:
                folder = Path(tempfile.mkdtemp(prefix="seed-", dir=self._scratch))
                await anyio.to_thread.run_sync(self._copy_seed, folder)
                if self._app.prepare:
                    async with AsyncExitStack() as stack:
                        site = self._site(folder, InstanceSpec({}, ""), stack)
                        await self._run("prepare", self._app.prepare, site, stack)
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

    def _site(self, folder: Path, order: InstanceSpec, stack: AsyncExitStack) -> InstanceEnv:
        app = self._app
        port, port2 = (str(stack.enter_context(reserved_port())) for _ in range(2))
        values = {
            "port": str(app.image.port) if app.image else port,
            "port2": port2,
            "dir": str(folder),
            "url": order.origin,
            "here": app.here,
            "python": sys.executable,
            "container": f"readproof-{self._scratch.name[-8:]}-{folder.name}",
        }
        given = {
            "READPROOF_PARAMETERS": msgspec.json.encode(order.setup).decode(),
            "READPROOF_CREDENTIAL_SHA256": order.credential_digest,
        }
        return InstanceEnv(folder, values, given | self._secrets.values)

    async def _run(self, step: str, command: Command, site: InstanceEnv, stack: AsyncExitStack) -> None:
        kept = await stack.enter_async_context(start_in(command, self._app, site))
        code = None
        with anyio.move_on_after(self._app.start_seconds):
            code = await kept.wait()
        if code != 0:
            why = (
                f"exited with {code}" if code else f"took over {self._app.start_seconds:g} seconds (app.start_seconds)"
            )
            raise self._failed(f"app.{step} {why}", kept.output())

    async def _await_ready(self, server: Server) -> None:
        path, heard = self._app.ready_path, "nothing listens on its port"
        with anyio.move_on_after(self._app.start_seconds):
            async with httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as client:
                while (failure := server.failure()) is None:
                    try:
                        async with client.stream("GET", f"http://{HOST}:{server.port}{path}") as response:
                            status = response.status_code
                    except httpx.HTTPError as error:
                        if not isinstance(error, httpx.ConnectError):
                            heard = f"a request for {path} is closed without an answer"
                    else:
                        if status < 400 or status in (401, 403):
                            if server.is_ours():
                                return
                            failure = "its port is served by a process that its command did not start"
                            break
                        heard = f"{path} answers {status}"
                    await anyio.sleep(_POLL_SECONDS)
            raise self._failed(failure, server.output())
        raise self._failed(f"it was not ready in {self._app.start_seconds:g} seconds: {heard}", server.output())

    def _failed(self, cause: str, output: str) -> PlatformError:
        return PlatformError(f"the app did not start: {cause}", last_lines(self._secrets.hide(output)))


def _placed(store: Store, app: AppSpec, site: InstanceEnv, port: int) -> Store:
    match store:
        case SqliteStore():
            return replace(store, path=str(site.folder / store.path))
        case FileStore():
            return replace(store, folder=str(site.folder))
        case HttpStore():
            headers = {name: fill(value, site.env) for name, value in store.headers.items()}
            return replace(store, url=f"http://{HOST}:{port}{fill(store.url, site.env, quote)}", headers=headers)
        case CommandStore():
            env = {**os.environ, **app_env(app, site)}
            return replace(store, command=arguments(store.command, site.values), folder=str(site.folder), env=env)
