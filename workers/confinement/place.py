"""Where the programs that an agent runs or drives are started: on the machine as it is, or inside bubblewrap."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import psutil
from anyio.abc import SocketListener

from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError, last_lines
from readproof.common.process.managed import REAPER, ForkServer, ManagedProcess
from readproof.common.process.ports import HOST
from readproof.common.process.reaper import ANY_PROGRAM
from readproof.workers.confinement import network, unshare
from readproof.workers.confinement.mounts import Access, access_rules, mount_arguments
from readproof.workers.confinement.spec import ConfinementSpec

START_SECONDS = 60
# Root keeps its power over files and users, and none of its power over mounts, devices, networks or the kernel.
_ROOT_KEEPS = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETGID", "CAP_SETUID")


class Place:
    """The machine as it is, as a place to start programs in. `folder` is for their temporary folders."""

    def __init__(self, fork_server: ForkServer | None = None, folder: Path | None = None) -> None:
        self._fork_server = fork_server
        self._folder = folder

    def temporary_folder(self, prefix: str) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix=prefix, dir=self._folder, ignore_cleanup_errors=True)

    def start(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], descriptors: Mapping[int, int] | None = None
    ) -> ManagedProcess:
        return ManagedProcess(command, folder, env, descriptors=descriptors, fork_server=self._fork_server)

    def listens(self, program: ManagedProcess, port: int) -> bool:
        return program.listens_on(port)


UNCONFINED = Place()


class _Bubblewrap(ForkServer):
    """A fork server inside bubblewrap. Its forks share its namespaces, so a rollout needs only one set of them."""

    def family_of(self, fork: int) -> set[psutil.Process]:
        """Process ids from inside name other processes out here, so this is every process inside."""
        return self.family

    async def receive_listeners(self) -> list[socket.socket]:
        listeners: list[socket.socket] = []
        while True:
            await anyio.wait_readable(self._requests)
            kind, descriptors, _, _ = socket.recv_fds(self._requests, 1, 1)
            if kind != unshare.SOCKET:
                return listeners
            listeners += [socket.socket(fileno=descriptor) for descriptor in descriptors]


class _ConfinedPlace(Place):
    """The namespaces of one rollout, as a place to start programs in."""

    def __init__(self, server: _Bubblewrap, pid: int, folder: Path) -> None:
        super().__init__(server, folder)
        self._pid = pid

    def start(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], descriptors: Mapping[int, int] | None = None
    ) -> ManagedProcess:
        return super().start(command, folder, {"TMPDIR": str(self._folder), **env}, descriptors)

    def listens(self, program: ManagedProcess, port: int) -> bool:
        """psutil sees only our own network. In this table a listening socket has no peer, and the state 0A."""
        return f":{port:04X} 00000000:0000 0A" in Path(f"/proc/{self._pid}/net/tcp").read_text()


@asynccontextmanager
async def open_confined(spec: ConfinementSpec, scratch: Path, urls: Collection[str]) -> AsyncIterator[Place]:
    """A place for one rollout, from which `urls` on our loopback can be reached. Nothing in it outlives the block."""
    # With no prefix, since a socket's path has at most 107 bytes and Chromium takes 46 of them under TMPDIR.
    with tempfile.TemporaryDirectory(prefix="", dir=scratch, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        async with AsyncExitStack() as stack:
            relays = await stack.enter_async_context(task_group())
            stack.callback(relays.cancel_scope.cancel)
            while True:
                rules = access_rules(spec, scratch, folder)
                server = await stack.enter_async_context(
                    _Bubblewrap((), folder, {}, command=await _command(spec, rules, folder, urls))
                )
                with anyio.fail_after(START_SECONDS):
                    listeners = [] if spec.shares_network else await server.receive_listeners()
                    for listener in listeners:
                        relays.start_soon(_serve, listener, spec)
                    if await server.wait_until_ready() and (pid := await server.pid()) is not None:
                        break
                # bubblewrap cannot cover a path that has just gone, as other programs' sockets often do.
                if all(map(os.path.exists, rules)):
                    raise PlatformError(last_lines(server.output()) or "bubblewrap did not start")
            if spec.reaches_other_machines:
                await stack.enter_async_context(network.reaching_other_machines(pid, scratch))
            yield _ConfinedPlace(server, pid, folder)


async def _command(
    spec: ConfinementSpec, rules: Mapping[Path, Access], folder: Path, urls: Collection[str]
) -> list[str]:
    command = ["bwrap", "--die-with-parent", "--new-session", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    if os.getuid() == 0:
        command += [word for capability in _ROOT_KEEPS for word in ("--cap-add", capability)]
    command += mount_arguments(rules)
    if spec.reaches_other_machines and network.RESOLVER_FILE.exists():
        (folder / "resolv.conf").write_text(network.resolver_settings(), "latin-1")
        command += ["--ro-bind", str(folder / "resolv.conf"), str(network.RESOLVER_FILE.resolve())]
    command += ["--", *REAPER, ANY_PROGRAM]
    if spec.shares_network:
        return command
    return await _in_own_network(command, urls, spec)


async def _in_own_network(command: list[str], urls: Collection[str], spec: ConfinementSpec) -> list[str]:
    listeners = {(HOST, port) for url in urls if (port := urlsplit(url).port)}
    addresses = []
    if spec.reaches_other_machines:
        listeners |= await anyio.to_thread.run_sync(network.users_services)
        ranges = (f"{found[1]}/{found.netmask}" for found in map(IPv4Network, spec.unreachable))
        addresses = [*ranges, *network.machine_addresses()]
    settings = {"addresses": addresses, "listeners": sorted(listeners)}
    return [sys.executable, "-P", "-S", unshare.__file__, json.dumps(settings), *command]


async def _serve(listening: socket.socket, spec: ConfinementSpec) -> None:
    with listening:
        async with await SocketListener.from_socket(listening) as listener:
            await listener.serve(partial(network.relay, unreachable=spec.unreachable))
