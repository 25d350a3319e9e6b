"""Serving one copy: pages on one socket, and `/api/db` on another that no browser can reach."""

import hashlib
import hmac
import socket
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

# uvicorn imports these when it starts. Imported here, they are paid for once and not in every fork.
from uvicorn.lifespan import off  # noqa: F401
from uvicorn.loops import asyncio  # noqa: F401
from uvicorn.protocols.http.h11_impl import H11Protocol

from .pages import Clinic, pages
from .scenario import draw
from .store import Store


def read_back(store: Store, credential_digest: str) -> Starlette:
    async def dump(request: Request) -> Response:
        credential = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(hashlib.sha256(credential.encode()).hexdigest(), credential_digest):
            return JSONResponse({"error": "a credential is needed"}, 401, {"WWW-Authenticate": "Bearer"})
        return JSONResponse(store.dump())

    return Starlette(routes=[Route("/api/db", dump)])


def serve(
    folder: Path, setup: dict[str, Any], credential_digest: str, front: socket.socket, back: socket.socket
) -> None:
    scenario = draw(setup["variant"], setup["seed"])
    store = Store(folder / "clinic.db", scenario)
    by_port = {
        front.getsockname()[1]: pages(Clinic(store, scenario)),
        back.getsockname()[1]: read_back(store, credential_digest),
    }

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await by_port[scope["server"][1]](scope, receive, send)

    config = uvicorn.Config(
        app,
        loop="asyncio",
        http=H11Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        # Closing an idle connection can race with a Save, and a browser answers that by sending it again.
        timeout_keep_alive=24 * 3600,
    )
    uvicorn.Server(config).run(sockets=[front, back])
