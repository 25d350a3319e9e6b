"""A gateway's life: its ledger opened, its endpoint served, and every hold settled at the end."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import anyio
import uvicorn
from starlette.types import ASGIApp
from structlog.typing import FilteringBoundLogger

from readproof.orchestrator.gateway.endpoint import endpoint
from readproof.orchestrator.gateway.gateway import Gateway, GatewaySpec
from readproof.orchestrator.gateway.ledger import Ledger
from readproof.orchestrator.groups import task_group


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the program that we are part of."""
        yield

    async def run_shielded(self, listener: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await self.serve([listener])


@asynccontextmanager
async def served(app: ASGIApp) -> AsyncIterator[str]:
    """On loopback. Yields the origin."""
    config = uvicorn.Config(app, ws="none", lifespan="off", log_config=None, access_log=False, timeout_keep_alive=3600)
    server = _Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with task_group() as tasks:
            tasks.start_soon(server.run_shielded, listener)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = server.force_exit = True


@asynccontextmanager
async def open_gateway(spec: GatewaySpec, path: Path, log: FilteringBoundLogger) -> AsyncIterator[Gateway]:
    with closing(Ledger(path, spec.cap, spec.recorded)) as ledger:
        gateway = Gateway(spec, ledger, log)
        async with served(endpoint(gateway)) as origin:
            gateway.url = f"{origin}/v1"
            try:
                yield gateway
            finally:
                with anyio.CancelScope(shield=True):
                    await gateway.close()
