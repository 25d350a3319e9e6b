"""The app's own desktop program, on a display of its own for each rollout, seen directly or through RDP."""

import ctypes
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil

from readproof.common.errors import PlatformError
from readproof.common.process.commands import Command, arguments
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import HOST, reserved_port
from readproof.journal.meta import SurfaceName
from readproof.journal.steps import HEIGHT, WIDTH
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.desktop.x11 import Display, X11Driver, open_display, until

QUIET_SECONDS = {"desktop": 0.3, "rdp": 0.6}
_USER = "agent"


@asynccontextmanager
async def through_rdp(shared: Display, folder: Path) -> AsyncIterator[tuple[Display, dict[str, ManagedProcess]]]:
    """A display as a remote user sees it: shared by FreeRDP's server, and shown on a second display by its client.

    The port is on loopback, behind a password that is made for this rollout and is on no command line.
    """
    password, accounts = secrets.token_hex(16), folder / "accounts"
    accounts.write_text(f"{_USER}:::{_nt_hash(password)}:::\n")
    with reserved_port() as port, tempfile.TemporaryFile() as answers:
        answers.write(f"{password}\n".encode())
        answers.seek(0)
        serve = ["freerdp-shadow-cli", f"/bind-address:{HOST}", f"/port:{port}", "/sec:nla", f"/sam-file:{accounts}"]
        view = ["xfreerdp", f"/v:{HOST}:{port}", f"/u:{_USER}", "/from-stdin:force", "/cert:ignore"]
        view += [f"/size:{WIDTH}x{HEIGHT}", "/bpp:32", "-decorations", "-clipboard", "/kbd:0x409"]
        async with (
            shared.start(serve) as server,
            open_display(folder / "viewer", shared.place) as (display, viewer_server),
        ):
            await until("the RDP server", server, lambda: shared.place.listens(server, port))
            async with display.start(view, {0: answers.fileno()}) as client:
                yield display, {"the RDP server": server, "the RDP client": client, "its display": viewer_server}


@asynccontextmanager
async def open_desktop(
    command: Command, here: str, surface: SurfaceName, target: AppTarget
) -> AsyncIterator[X11Driver]:
    placeholders = {"python": sys.executable, "url": target.url, "here": here}
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(target.place.temporary_folder("desktop-")))
        display, server = await stack.enter_async_context(open_display(folder / "app", target.place))
        client = await stack.enter_async_context(display.start(arguments(command, placeholders)))
        programs = {"the display": server, "the app's client": client}
        await until("the app's client", client, lambda: _is_drawn(display))
        seen = display
        if surface == "rdp":
            seen, more = await stack.enter_async_context(through_rdp(display, folder))
            programs |= more
            await until("the RDP client", more["the RDP client"], lambda: _is_drawn(seen))
        family = client.family
        yield X11Driver(seen, programs, lambda: target.busy() or _runs(family), QUIET_SECONDS[surface])


def _nt_hash(password: str) -> str:
    """By FreeRDP's own library, since its `winpr-hash` takes a password only as an argument."""
    digest, library = ctypes.create_string_buffer(16), ctypes.CDLL("libwinpr2.so.2")
    # The hash is MD4, which OpenSSL 3 has only once the first call has loaded its legacy provider.
    if not (library.winpr_InitializeSSL(0) and library.NTOWFv1A(password.encode(), len(password), digest)):
        raise PlatformError("FreeRDP could not hash the RDP password")
    return digest.raw.hex()


def _is_drawn(display: Display) -> bool:
    pixels = display.pixels()
    return bool((pixels != pixels[0, 0]).any())


def _runs(family: set[psutil.Process]) -> bool:
    """Also while it only waits for a core, so that a busy machine does not pass for a finished screen."""
    with suppress(psutil.Error):
        return any(process.status() == psutil.STATUS_RUNNING for process in family)
    return False
