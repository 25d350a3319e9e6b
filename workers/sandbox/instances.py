"""Making instances of an app: what all kinds share, and the kind that is a fresh folder with one server."""

import secrets
import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import anyio
import msgspec

from readproof.common.errors import PlatformError, describe, last_lines
from readproof.common.process.commands import Command, InstanceEnv, arguments
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import reserved_port
from readproof.common.secrets import Secrets
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.backup.stores import Backup
from readproof.scorer.stores.http import HttpStore
from readproof.workers.sandbox.app import AppSpec, InstanceSpec, Launcher, Server, Site
from readproof.workers.sandbox.databases.servers import Databases
from readproof.workers.sandbox.databases.spec import placeholders
from readproof.workers.sandbox.ready import wait_until_ready
from readproof.workers.sandbox.resources import Resources
from readproof.workers.sandbox.template import FILES, Template

_SETTLE_POLL_SECONDS = 0.2
# How a shell exits when it finds no such program, or may not run it.
_NOT_RUN = (126, 127)
_OUTPUT_LINES = 20


class Instance:
    """One running instance of an app, with its stores bound to it. `hide` masks credentials in what the app prints."""

    _backup: Backup

    def __init__(
        self,
        app: AppSpec,
        env: InstanceEnv,
        server: Server,
        site: Site,
        resources: Resources,
        hide: Callable[[str], str],
    ) -> None:
        self.name = site.url if site.is_staging else secrets.token_hex(8)
        self.site = site
        self.address = site.address
        bound = (store.bind(env, site.url) for store in app.stores)
        self.stores = tuple(
            store.asked_with(site.headers, site.ca) if isinstance(store, HttpStore) else store for store in bound
        )
        self.failure = server.failure
        self.resources = resources
        self._app = app
        self._env = env
        self._server = server
        self._hide = hide

    async def wait_until_ready(self) -> None:
        if path := self._app.ready_path:
            await wait_until_ready(self._server, self.site, path, self._app.start_seconds, self._hide)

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
                    last = f"it exited with {code}: {last_lines(self._hide(process.output()))}".removesuffix(": ")
                if code in _NOT_RUN or await self.failure():
                    return f"app.settle could not be run: {last}"
                await anyio.sleep(_SETTLE_POLL_SECONDS)
        return f"app.settle did not succeed in {self._app.settle_limit:g} seconds (app.settle_limit): {last}"

    async def save_stores(self, scratch: Path) -> None:
        """What they hold now is what `reset = "store"` puts back."""
        folder = self.resources.enter_context(tempfile.TemporaryDirectory(prefix="backup-", dir=scratch))
        self._backup = await Backup.save(self.stores, Path(folder))

    async def reset(self) -> str | None:
        """Do what the app's `reset` says. Returns why that failed. Only a read can show whether it worked."""
        try:
            if (command := self._app.reset_command) is None:
                await self._backup.restore()
                return None
            async with AsyncExitStack() as stack:
                await run_command("app.reset", command, self._env, stack, self._app.start_seconds)
            # The command may have restarted the app.
            await self.wait_until_ready()
        except PlatformError as error:
            return f"{self._hide(str(error))}: {last_lines(self._hide(error.output))}".removesuffix(": ")
        return None

    async def keep(self, folder: Path) -> None:
        """Have a copy of its folder and its output left there when it is destroyed."""
        self.resources.keep_in, self.resources.output = folder, self._hide(await self._server.output())

    async def destroy(self) -> str | None:
        """Never raises, and runs even under cancellation. Returns why the instance may still be there."""
        try:
            with anyio.CancelScope(shield=True):
                await self.resources.aclose()
        except (OSError, PlatformError) as error:
            return f"an app instance was not removed: {describe(error)}"
        return None


async def run_command(what: str, command: Command, env: InstanceEnv, stack: AsyncExitStack, seconds: float) -> None:
    """One of the app's commands, which must succeed. What it leaves running lasts as long as the stack."""
    process = ManagedProcess(arguments(command, env.placeholders), env.folder, env.env)
    await stack.enter_async_context(process)
    cause = f"took over {seconds:g} seconds (app.start_seconds)"
    with anyio.move_on_after(seconds):
        if not (code := await process.wait()):
            return
        cause = f"exited with {code}"
    raise PlatformError(f"{what} {cause}", process.output())


class BaseSandbox(ABC):
    """The App interface: the maker of an app's instances."""

    def __init__(self, app: AppSpec, secrets: Secrets, scratch: Path) -> None:
        self.app = app
        self.scratch = scratch
        self._secrets = secrets

    async def start(self, spec: InstanceSpec) -> Instance:
        """An instance that answers. If this fails or is cancelled, nothing of it is left, unless the spec keeps it."""
        resources = Resources()
        try:
            return await self._start(spec, resources)
        except BaseException as error:
            if isinstance(error, PlatformError):
                resources.output = self.hide(error.output)
                error.output = last_lines(resources.output, _OUTPUT_LINES)
                if spec.keep_in:
                    resources.keep_in = Path(spec.keep_in)
                    error.args = (f"{error}; its folder is kept in {spec.keep_in}",)
            with anyio.CancelScope(shield=True), suppress(OSError, PlatformError):
                await resources.aclose()
            raise

    def hide(self, text: str) -> str:
        return self._secrets.hide(text)

    @abstractmethod
    async def _start(self, spec: InstanceSpec, resources: Resources) -> Instance: ...

    def _env(self, folder: Path, spec: InstanceSpec, placeholders: dict[str, str]) -> InstanceEnv:
        app = self.app
        shared = {"dir": str(folder), "url": spec.origin, "here": app.here, "python": sys.executable}
        variables = {"READPROOF_CREDENTIAL_SHA256": spec.credential_digest}
        # An instance that is reset serves many cases.
        if app.reset is None:
            variables["READPROOF_PARAMETERS"] = msgspec.json.encode(spec.parameters).decode()
        return InstanceEnv(folder, shared | placeholders, variables | self._secrets.values, app.env)

    async def _run(self, key: str, command: Command | None, env: InstanceEnv, stack: AsyncExitStack) -> None:
        if command:
            await run_command(f"the app did not start: app.{key}", command, env, stack, self.app.start_seconds)


class Sandbox(BaseSandbox):
    """The maker of instances that are each a copy of the seed folder. `launch` decides where their servers run."""

    def __init__(
        self, app: AppSpec, secrets: Secrets, scratch: Path, launch: Launcher, template: Template | None = None
    ) -> None:
        super().__init__(app, secrets, scratch)
        self._launch = launch
        self._databases = Databases(app.databases, secrets, scratch, app.start_seconds)
        self._template = template or Template(scratch)

    async def _start(self, spec: InstanceSpec, resources: Resources) -> Instance:
        app = self.app
        made = await self._template.get(self._prepare, resources) if app.seed or app.prepare or app.databases else None
        folder, databases = resources.new_folder(self.scratch), []
        if made:
            copy = partial(shutil.copytree, symlinks=True, dirs_exist_ok=True)
            await anyio.to_thread.run_sync(copy, Path(made.folder, FILES), folder)
            databases = await self._databases.start(Path(made.folder), made.facts, resources)
        env = self._env_with_ports(folder, spec, resources, databases)
        # What it leaves running, such as a job queue, lives as long as the instance.
        await self._run("setup", app.setup, env, resources)
        server = await self._launch(env, resources)
        site = Site.on_loopback(server.port, {int(env.placeholders["port"]): server.port})
        instance = Instance(app, env, server, site, resources, self.hide)
        await instance.wait_until_ready()
        return instance

    async def _prepare(self, template: Path) -> list[str]:
        """Returns the passwords that its databases hold."""
        (folder := template / FILES).mkdir(mode=0o700)
        await anyio.to_thread.run_sync(self._copy_seed, folder)
        async with self._databases.preparing(template) as databases, AsyncExitStack() as stack:
            env = self._env_with_ports(folder, InstanceSpec({}, ""), stack, databases)
            await self._run("prepare", self.app.prepare, env, stack)
        return [address.password for address in databases]

    def _copy_seed(self, folder: Path) -> None:
        for name in self.app.seed_files:
            source = Path(self.app.seed, name)
            if source.is_dir() and not source.is_symlink():
                (folder / name).mkdir()
                shutil.copymode(source, folder / name)
            else:
                shutil.copy2(source, folder / name, follow_symlinks=False)

    def _env_with_ports(
        self, folder: Path, spec: InstanceSpec, stack: AsyncExitStack, databases: list[Address]
    ) -> InstanceEnv:
        port, port2 = (str(stack.enter_context(reserved_port())) for _ in range(2))
        own = {
            "port": str(self.app.image.port) if self.app.image else port,
            "port2": port2,
            "fd": "3",
            "container": f"readproof-{self.scratch.name[-8:]}-{folder.name}",
        }
        return self._env(folder, spec, own | placeholders(self.app.databases, databases))
