"""An instance that is a staging server as it stands."""

from dataclasses import replace
from pathlib import Path

import anyio

from readproof.common.errors import describe
from readproof.common.process.commands import InstanceEnv
from readproof.workers.sandbox.app import AppSpec, InstanceSpec, Site
from readproof.workers.sandbox.instances import BaseSandbox, Instance
from readproof.workers.sandbox.resources import Resources

_CONNECT_SECONDS = 10


class RunningServer:
    """A server that somebody else runs, of which we can only see whether it takes connections."""

    def __init__(self, site: Site) -> None:
        self._address = site.address
        self.port = site.address[1]

    async def output(self) -> str:
        return ""

    async def failure(self) -> str | None:
        try:
            with anyio.fail_after(_CONNECT_SECONDS):
                await (await anyio.connect_tcp(*self._address)).aclose()
        except OSError as error:
            return f"it takes no connections ({describe(error)})"
        return None

    def is_ours(self) -> bool:
        return True


class StagingSandbox(BaseSandbox):
    """The maker of instances that start and remove nothing. Whoever uses one must hold its address."""

    async def _start(self, spec: InstanceSpec, resources: Resources) -> Instance:
        site = Site.at(self.app.staging[spec.server].url, self.app.ca)
        env = server_env(self.app, spec.server, self._env(Path(), spec, {}))
        return Instance(self.app, env, RunningServer(site), site, resources, self.hide)


def server_env(app: AppSpec, number: int, shared: InstanceEnv) -> InstanceEnv:
    """What the commands and stores of one of the app's servers are given."""
    server = app.staging[number]
    host, port = Site.at(server.url).address
    own = {"url": server.url, "dir": server.folder, "host": host, "port": str(port)}
    variables = shared.app_variables | server.env
    return replace(shared, folder=Path(server.folder), placeholders=shared.placeholders | own, app_variables=variables)
