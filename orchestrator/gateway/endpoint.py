"""The gateway as an OpenAI-compatible endpoint on loopback. A rollout's token is its API key."""

import json
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError, ReadproofError
from readproof.common.files import MIB
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.dialects.base import given
from readproof.orchestrator.gateway.dialects.chat import Reply
from readproof.orchestrator.gateway.dialects.openai import tool_calls
from readproof.orchestrator.gateway.gateway import Gateway, GatewaySpec
from readproof.orchestrator.gateway.requests import parse_request

MAX_REQUEST_BYTES = 32 * MIB


def endpoint(gateway: Gateway) -> Starlette:
    async def complete(request: Request) -> Response:
        account = gateway.accounts.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if account is None:
            return _error(401, "invalid_api_key", "that is not the token of a running rollout")
        try:
            asked, chat = parse_request(await read_body(request), account.model.max_output_tokens)
            completion = _completion(await gateway.call(account, chat), account.model.name)
            return _as_stream(completion) if asked.stream else JSONResponse(completion)
        except ReadproofError as error:
            return refusal(error)

    async def unknown(request: Request, error: Exception) -> Response:
        return _error(404, "invalid_request_error", "the gateway serves only POST /v1/chat/completions")

    routes = [Route("/v1/chat/completions", complete, methods=["POST"])]
    return Starlette(routes=routes, exception_handlers={404: unknown})


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise InputError(f"the request is larger than {MAX_REQUEST_BYTES // MIB} MiB")
    except ClientDisconnect:
        raise InputError("the request was cut off") from None
    return bytes(body)


def refusal(error: ReadproofError) -> Response:
    if isinstance(error, CapReached):
        return _error(402, "insufficient_quota", str(error))
    if isinstance(error, InputError):
        return _error(400, "invalid_request_error", str(error))
    return _error(502, "gateway_error", str(error))


def _completion(reply: Reply, model: str) -> dict[str, Any]:
    usage = reply.usage
    message = {"role": "assistant", "content": reply.text} | given(tool_calls=tool_calls(reply.calls))
    finish = "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish
    return {
        "id": f"readproof-{time.time_ns()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
        },
    }


def _as_stream(completion: dict[str, Any]) -> Response:
    """In one piece, since a reply is restored and charged only when it is whole."""
    (choice,) = completion["choices"]
    choice["delta"] = choice.pop("message")
    for index, call in enumerate(choice["delta"].get("tool_calls", ())):
        call["index"] = index
    chunk = json.dumps(completion | {"object": "chat.completion.chunk"})
    return Response(f"data: {chunk}\n\ndata: [DONE]\n\n", media_type="text/event-stream")


def _error(status: int, kind: str, message: str) -> Response:
    # The gateway has already retried whatever is worth it, and official clients obey this header.
    return JSONResponse(
        {"error": {"type": kind, "code": kind, "message": message}}, status, {"x-should-retry": "false"}
    )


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
