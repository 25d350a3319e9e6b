"""A display as a remote user sees it: shared by FreeRDP's server, and shown on a second display by its client."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from readproof.workers.actions import HEIGHT, WIDTH
from readproof.workers.kept import Kept
from readproof.workers.pixels.display import Display, open_display, until
from readproof.workers.ports import reserved_port
from readproof.workers.sandbox.base import HOST

_USER = "agent"


@asynccontextmanager
async def through_rdp(shared: Display, folder: Path) -> AsyncIterator[tuple[Display, dict[str, Kept]]]:
    """The port is on loopback, behind a password that is made for this rollout."""
    password, accounts = secrets.token_hex(16), folder / "accounts"
    accounts.write_bytes((await anyio.run_process(["winpr-hash", "-u", _USER, "-p", password, "-f", "sam"])).stdout)
    with reserved_port() as port:
        serve = ["freerdp-shadow-cli", f"/bind-address:{HOST}", f"/port:{port}", "/sec:nla", f"/sam-file:{accounts}"]
        view = ["xfreerdp", f"/v:{HOST}:{port}", f"/u:{_USER}", f"/p:{password}", "/cert:ignore"]
        view += [f"/size:{WIDTH}x{HEIGHT}", "/bpp:32", "-decorations", "-clipboard", "/kbd:0x409"]
        async with shared.show(serve) as server, open_display(folder / "viewer") as (display, viewer_server):
            await until("the RDP server", server, lambda: server.listens_on(port))
            async with display.show(view) as client:
                yield display, {"the RDP server": server, "the RDP client": client, "its display": viewer_server}
