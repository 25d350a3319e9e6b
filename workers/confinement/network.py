"""The ways out of a confined program's network: relays to this machine's ports, and slirp4netns to other machines."""

import re
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from ipaddress import IPv4Network, ip_address
from pathlib import Path

import anyio
import psutil
from anyio.abc import SocketAttribute, SocketStream

from readproof.common.errors import PlatformError
from readproof.common.process import reaper
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import is_reserved
from readproof.common.rpc import CLOSED

Address = tuple[str, int]

RESOLVER_FILE = Path("/etc/resolv.conf")
# Where slirp4netns passes queries on to the machine's name server, which may be on a loopback that is out of reach.
_NAME_SERVER = "10.0.2.3"
# What Python runs for a readproof command, such as the viewer, and for the reaper above all that a run starts.
_OUR_PROGRAMS = re.compile(rf"(.*/)?readproof|readproof\.[\w.]+|.*/common/process/{Path(reaper.__file__).name}")


def machine_addresses() -> list[str]:
    found = (address for addresses in psutil.net_if_addrs().values() for address in addresses)
    return sorted({a.address for a in found if a.family == socket.AF_INET and not a.address.startswith("127.")})


def users_services() -> set[Address]:
    """The TCP ports that listen on this machine now, but for those of any run and of whatever it started."""
    listening = _listening()
    if any(pid is None for _, pid in listening):
        # A socket that was opened during the first look has no known process either.
        listening &= _listening()
    ours = {pid for pid in {pid for _, pid in listening} if pid and _is_ours(pid)}
    closed = {port for (_, port), pid in listening if pid in ours or is_reserved(port)}
    return {address for address, _ in listening if address[1] not in closed}


def _listening() -> set[tuple[Address, int | None]]:
    found = psutil.net_connections("tcp")
    return {((c.laddr.ip, c.laddr.port), c.pid) for c in found if c.laddr and c.status == psutil.CONN_LISTEN}


def _is_ours(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return any(is_our_command(_command(member)) for member in (process, *process.parents()))
    except psutil.NoSuchProcess:
        return True


def _command(process: psutil.Process) -> list[str]:
    with suppress(psutil.AccessDenied):
        return process.cmdline()
    return []


def is_our_command(words: list[str]) -> bool:
    match [word for word in words if not word.startswith("-")]:
        case [interpreter, program, *_]:
            return Path(interpreter).name.startswith("python") and bool(_OUR_PROGRAMS.fullmatch(program))
    return False


def resolver_settings() -> str:
    return f"nameserver {_NAME_SERVER}\n" + re.sub(r"(?m)^nameserver\b.*", "", RESOLVER_FILE.read_text("latin-1"))


async def relay(inside: SocketStream, port: int | None = None, unreachable: Iterable[str] = ()) -> None:
    """Join a connection that was made in the namespace to the same address on this machine, or to another `port`."""

    async def copy(source: SocketStream, sink: SocketStream) -> None:
        with suppress(*CLOSED):
            async for data in source:
                await sink.send(data)
        with suppress(*CLOSED):
            await sink.send_eof()

    with suppress(*CLOSED, anyio.TypedAttributeLookupError):
        async with inside:
            host, own = inside.extra(SocketAttribute.raw_socket).getsockname()[:2]
            # A service of the user's that listens on all addresses has a listener on these too.
            if any(ip_address(host.removeprefix("::ffff:")) in IPv4Network(one) for one in unreachable):
                return
            async with await anyio.connect_tcp(host, port or own) as outside, anyio.create_task_group() as tasks:
                tasks.start_soon(copy, inside, outside)
                await copy(outside, inside)


@asynccontextmanager
async def reaching_other_machines(pid: int, folder: Path) -> AsyncIterator[None]:
    """Give that process's namespace a route to other machines, and none to this machine's loopback."""
    command = ["slirp4netns", "--configure", "--mtu=65520", "--disable-host-loopback", "--ready-fd=3", str(pid), "tap0"]
    ready, theirs = socket.socketpair()
    with ready:
        with theirs:
            process = ManagedProcess(command, folder, {}, descriptors={3: theirs.fileno()})
        async with process:
            await anyio.wait_readable(ready)
            if not ready.recv(1):
                await process.wait()
                # Its first line has the cause, and the rest only says who gave up.
                raise PlatformError(f"slirp4netns did not start: {process.output().strip()}")
            yield
