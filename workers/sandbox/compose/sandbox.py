"""Making instances of a Compose project. Compose starts the containers, and we make and remove all else."""

import secrets
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec

from readproof.common.errors import PlatformError, describe
from readproof.common.process.commands import InstanceEnv
from readproof.common.process.ports import reserved_port
from readproof.common.process.reaper import CLEAN_UP
from readproof.common.secrets import Secrets
from readproof.workers.sandbox.app import AppSpec, InstanceSpec, Site
from readproof.workers.sandbox.compose.credentials import Credentials
from readproof.workers.sandbox.compose.isolation import Copy, is_internal, isolated, network_options, volume_options
from readproof.workers.sandbox.compose.services import Services
from readproof.workers.sandbox.docker import leftovers
from readproof.workers.sandbox.docker.container import INSTANCE, labels_for
from readproof.workers.sandbox.docker.engine import Engine, EngineError
from readproof.workers.sandbox.instances import BaseSandbox, Instance
from readproof.workers.sandbox.project import NETWORKS, marker, plain, with_values
from readproof.workers.sandbox.resources import Resources, copy_tree
from readproof.workers.sandbox.template import Template

# The engine's own ranges give out after some thirty networks. Each of these has room for 61 containers.
_SUBNETS = list(NETWORKS.subnets(new_prefix=26))
_SUBNET_TRIES = 50
_SAVED = "/readproof-saved"
_ARCHIVE = "saved.tar"


class ComposeSandbox(BaseSandbox):
    """The maker of instances that are each a copy of the user's project.

    One starts as the project does for the first time, or with `prepare`, from the volumes and files that this left.
    """

    def __init__(
        self, app: AppSpec, secrets: Secrets, scratch: Path, engine: Engine, run_id: str, template: Template
    ) -> None:
        super().__init__(app, secrets, scratch)
        assert app.compose is not None and app.compose.project is not None
        self._spec, self._project = app.compose, app.compose.project
        self._engine = engine
        self._labels = labels_for(run_id, scratch)
        self._credentials = Credentials(self._project.model, secrets.values)
        self._volumes: dict[str, Any] = self._project.model.get("volumes", {})
        self._template = template
        self._external = {
            name: plain(volume["name"]) for name, volume in self._volumes.items() if volume.get("external")
        }
        # An archive of what every instance starts with, whether that includes its folder, and what need not run again.
        self._saved: Path | None = None
        self._folder_is_saved = False
        self._finished: list[str] = []
        # The engine's containers are not our descendants, so the reaper must be told how to remove them.
        remove = [sys.executable, "-P", "-m", leftovers.__name__, engine.socket, str(scratch)]
        (scratch / CLEAN_UP).write_text(shlex.join(remove), "utf-8", "surrogateescape")

    def hide(self, text: str) -> str:
        return self._credentials.hide(text)

    async def _start(self, spec: InstanceSpec, resources: Resources) -> Instance:
        if self.app.prepare or self._external:
            made = await self._template.get(partial(self._prepare, spec, resources), resources)
            self._saved, self._finished = Path(made.folder, _ARCHIVE), made.facts
            self._folder_is_saved = bool(self.app.prepare)
        copy, env, services = await self._up(spec, resources)
        await self._run("setup", self.app.setup, env, resources)
        instance = Instance(self.app, env, services, self._site(copy), resources, self.hide)
        await instance.wait_until_ready()
        return instance

    async def _prepare(self, spec: InstanceSpec, resources: Resources, template: Path) -> list[str]:
        """Returns the services that have finished. The resources are left empty, unless this fails."""
        finished = []
        if self._external:
            await self._save(template, None, self._external)
        if self.app.prepare:
            copy, env, services = await self._up(InstanceSpec({}, spec.credential_digest, spec.origin), resources)
            await self._run("prepare", self.app.prepare, env, resources)
            finished = await services.stop()
            await self._save(template, copy.folder, {name: copy.named(name) for name in self._volumes})
            with anyio.CancelScope(shield=True):
                await resources.aclose()
        return finished

    async def _up(self, spec: InstanceSpec, resources: Resources) -> tuple[Copy, InstanceEnv, Services]:
        project, name = self._project, f"readproof-{secrets.token_hex(6)}"
        # Apart from the instance's folder, which a service may have mounted.
        (control := self.scratch / name).mkdir()
        resources.callback(shutil.rmtree, control)
        ports = {port: resources.enter_context(reserved_port()) for port in project.ports}
        copy = Copy(name, resources.new_folder(self.scratch), self._labels | {INSTANCE: name}, ports)
        resources.push_async_callback(leftovers.remove, self._engine, f"{INSTANCE}={name}", copy.folder)
        placeholders = {port.placeholder: str(ours) for port, ours in ports.items()}
        placeholders |= {"port": str(ports[project.ports[0]]), "container": name, "compose": str(control / "compose")}
        env = self._env(copy.folder, spec, placeholders)
        values = {"READPROOF_PARAMETERS": "{}", **env.variables, "url": spec.origin}
        model = isolated(project, copy, values, self._finished)
        (control / "compose.json").write_bytes(msgspec.json.encode(model))
        variables = {key: with_values(value, values) for key, value in project.variables.items()}
        env = replace(env, variables=env.variables | self._write_script(control, variables))

        await anyio.to_thread.run_sync(self._fill_folder, copy.folder)
        # Shielded: the engine goes on with a call that we give up, and could finish after our removal.
        with anyio.CancelScope(shield=True):
            for network in model["networks"]:
                await self._create_network(copy, network)
            for volume in self._volumes:
                await self._engine.create_volume(copy.named(volume), volume_options(project, copy, volume), copy.labels)
        if self._saved:
            async with self._mounted(copy.folder, {name: copy.named(name) for name in self._volumes}) as container:
                await self._engine.unpack(container, self._saved)
        services = Services(self._engine, env, project.ports[0].service, self._spec.wait_for)
        await services.up(self.app.start_seconds)
        return copy, env, services

    def _write_script(self, control: Path, variables: Mapping[str, str]) -> dict[str, str]:
        """What `{compose}` runs. Returns the variables with which a plain `docker compose` also means this instance."""
        chosen = {
            "COMPOSE_FILE": str(control / "compose.json"),
            "COMPOSE_PROJECT_NAME": control.name,
            "DOCKER_HOST": f"unix://{self._engine.socket}",
        }
        exports = (f"export {shlex.quote(f'{name}={value}')}\n" for name, value in {**variables, **chosen}.items())
        program = shlex.join([*self._spec.program, f"--project-directory={self._project.folder}"])
        (script := control / "compose").write_text(f'#!/bin/sh\n{"".join(exports)}exec {program} "$@"\n', "utf-8")
        script.chmod(0o700)
        return chosen

    def _fill_folder(self, folder: Path) -> None:
        for source, place in () if self._folder_is_saved else self._project.copies.items():
            try:
                if Path(source).exists():
                    copy_tree(Path(source), folder / place, self._spec.left_out)
                else:
                    (folder / place).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                cause = error.args[0][0][2] if isinstance(error, shutil.Error) else describe(error)
                raise PlatformError(f"the app did not start: its mount {source} could not be copied: {cause}") from None

    async def _create_network(self, copy: Copy, network: str) -> None:
        internal, options = is_internal(self._project.model, network), network_options(network)
        for tries_left in reversed(range(_SUBNET_TRIES)):
            try:
                subnet = str(secrets.choice(_SUBNETS))
                await self._engine.create_network(copy.named(network), subnet, internal, options, copy.labels)
                return
            except EngineError as error:
                # That is how it refuses a range which is taken.
                if error.status != 403 or not tries_left:
                    raise

    async def _save(self, template: Path, folder: Path | None, volumes: Mapping[str, str]) -> None:
        async with self._mounted(folder, volumes) as container:
            await self._engine.pack(container, _SAVED, saved := template / _ARCHIVE)
        self._saved = saved

    @asynccontextmanager
    async def _mounted(self, folder: Path | None, volumes: Mapping[str, str]) -> AsyncIterator[str]:
        """A container that never runs, through which the engine copies files with their owners, whoever we are."""
        name, image = f"readproof-{secrets.token_hex(6)}", self._project.image
        mounts: list[dict[str, Any]] = [
            {"Type": "volume", "Source": volume, "Target": f"{_SAVED}/volumes/{key}", "VolumeOptions": {"NoCopy": True}}
            for key, volume in volumes.items()
        ]
        mounts += [{"Type": "bind", "Source": str(folder), "Target": f"{_SAVED}/folder"}] if folder else []
        config = {"Image": image, "Entrypoint": ["true"], "Labels": self._labels, "HostConfig": {"Mounts": mounts}}
        try:
            with anyio.CancelScope(shield=True):
                await self._engine.create(name, config)
            yield name
        finally:
            with anyio.CancelScope(shield=True):
                await self._engine.remove(name)

    def _site(self, copy: Copy) -> Site:
        """The browser sees it where a developer does, which the app may insist on, unless it was told `{url}`."""
        main = self._project.ports[0]
        real = {main.number: copy.ports[main]} | {port.usual: ours for port, ours in copy.ports.items() if port.usual}
        is_told = marker("url") in str(self._project.model)
        home = f"http://localhost:{main.usual}" if main.usual and not is_told else ""
        return Site.on_loopback(copy.ports[main], real, home)
