"""An HTTP server on loopback, inside a program that has other work."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import uvicorn
from starlette.types import ASGIApp

from readproof.common.concurrency import task_group


class _Server(uvicorn.Server):
    """A uvicorn server that leaves signals to the program that it is part of."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def run_shielded(self, listener: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await self.serve([listener])


@asynccontextmanager
async def served(app: ASGIApp, listener: socket.socket | None = None) -> AsyncIterator[str]:
    """Serve `app` on a listening socket, or else on a free port, and yield its origin. The socket is then closed."""
    config = uvicorn.Config(
        app,
        # If httptools is installed uvicorn prefers it, and it drops the body of a request that offers HTTP/2.
        http="h11",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        log_config=None,
        # It would warn of each client that tries a WebSocket first.
        log_level="error",
        access_log=False,
        timeout_keep_alive=3600,
    )
    server = _Server(config)
    with listener or socket.create_server(("127.0.0.1", 0)) as listening:
        async with task_group() as tasks:
            tasks.start_soon(server.run_shielded, listening)
            try:
                yield f"http://127.0.0.1:{listening.getsockname()[1]}"
            finally:
                server.should_exit = server.force_exit = True
