"""The gateway as an OpenAI-compatible endpoint on loopback: the requests that it takes, its replies, and its server.

A rollout's token is its API key. This module loads a web server, so import it only when a run needs a model.
"""

import base64
import json
import re
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
import msgspec
import uvicorn
from msgspec import Meta, Struct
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
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message, Reply, ToolCall
from readproof.orchestrator.gateway.dialects.openai import tool_calls
from readproof.orchestrator.gateway.gateway import Gateway, GatewaySpec

MAX_REQUEST_BYTES = 32 * MIB

_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|webp|gif));base64,")
_Limit = Annotated[int, Meta(ge=1)] | None
_Word = Annotated[str, Meta(pattern=r"^[a-z]{1,16}$")] | None
_TUNING = (
    "top_p", "seed", "stop", "presence_penalty", "frequency_penalty", "reasoning_effort", "verbosity",
    "tool_choice", "parallel_tool_calls",
)  # fmt: skip


class _TextPart(Struct, frozen=True, tag="text"):
    """A text in a request's message."""

    text: str


class _ImagePart(Struct, frozen=True, tag="image_url"):
    """An image in a request's message."""

    image_url: dict[str, str]


class _FunctionCall(Struct, frozen=True, omit_defaults=True):
    """A function's name, with its arguments as JSON text."""

    name: str
    arguments: str = ""


class _ToolCall(Struct, frozen=True, tag="function", omit_defaults=True):
    """A tool call in an earlier turn, or the tool that `tool_choice` names."""

    function: _FunctionCall
    id: str = ""


class _Function(Struct, frozen=True, omit_defaults=True):
    """The definition of a function that the model may call."""

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _Tool(Struct, frozen=True):
    """A tool on offer. Only functions are allowed: a provider's own tools, such as web search, cost extra."""

    type: Literal["function"]
    function: _Function


class _Message(Struct, frozen=True):
    """One message of a request."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart | _ImagePart] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None


class _ResponseFormat(Struct, frozen=True):
    """The form that a request wants its reply in."""

    type: Literal["text", "json_schema", "json_object"]
    json_schema: dict[str, Any] = {}


class _ChatRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """The part of a Chat Completions request whose cost has a bound. Any other field is refused."""

    messages: Annotated[list[_Message], Meta(min_length=1)]
    max_tokens: _Limit = None
    max_completion_tokens: _Limit = None
    response_format: _ResponseFormat | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: dict[str, bool] | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | _ToolCall | None = None
    parallel_tool_calls: bool | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    reasoning_effort: _Word = None
    verbosity: _Word = None
    # Taken and not passed on.
    model: str = ""
    user: str | None = None
    store: bool | None = None
    metadata: dict[str, Any] | None = None


def _parse_request(body: bytes, limit: int) -> tuple[_ChatRequest, Chat]:
    try:
        # Twice through the standard library, which reads the lone surrogates that a page can hold.
        clean = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        request = msgspec.json.decode(clean, type=_ChatRequest)
        return request, _chat(request, limit)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the gateway cannot carry this request: {error}") from None


def _chat(request: _ChatRequest, limit: int) -> Chat:
    system, messages = [], []
    for message in request.messages:
        content = message.content
        parts = (content,) if isinstance(content, str) else tuple(map(_part, content or ()))
        if message.role in ("user", "assistant", "tool"):
            calls = (ToolCall(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ())
            messages.append(Message(message.role, parts, tuple(calls), message.tool_call_id))
        else:
            system += [part for part in parts if isinstance(part, str)]
    form = request.response_format or _ResponseFormat("text")
    tuning = {name: value for name in _TUNING if (value := getattr(request, name)) is not None}
    if form.type == "json_object":
        tuning["response_format"] = {"type": "json_object"}
    return Chat(
        system="\n\n".join(system),
        messages=tuple(messages),
        max_tokens=request.max_completion_tokens or request.max_tokens or limit,
        schema=form.json_schema.get("schema") or None,
        temperature=request.temperature,
        strict=form.json_schema.get("strict") is True,
        tools=tuple(msgspec.to_builtins(tool.function) for tool in request.tools or ()),
        tuning=msgspec.to_builtins(tuning),
    )


def _part(part: _TextPart | _ImagePart) -> str | Image:
    if isinstance(part, _TextPart):
        return part.text
    url = part.image_url.get("url", "")
    if not (start := _DATA_URL.match(url)):
        raise ValueError("an image must be a base64 data URL")
    return Image(start[1], base64.b64decode(url[start.end() :], validate=True))


def endpoint(gateway: Gateway) -> Starlette:
    async def complete(request: Request) -> Response:
        account = gateway.accounts.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if account is None:
            return _error(401, "invalid_api_key", "that is not the token of a running rollout")
        try:
            asked, chat = _parse_request(await read_body(request), account.model.max_output_tokens)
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
    prompt, completion = reply.usage.input, reply.usage.output
    message = {"role": "assistant", "content": reply.text} | given(tool_calls=tool_calls(reply.calls))
    finish = "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish
    return {
        "id": f"readproof-{time.time_ns()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion},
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
    headers = {"x-should-retry": "false"}
    return JSONResponse({"error": {"type": kind, "code": kind, "message": message}}, status, headers)


class _Server(uvicorn.Server):
    """A uvicorn server that leaves signals to the program that it is part of."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def run_shielded(self, listener: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await self.serve([listener])


@asynccontextmanager
async def served(app: ASGIApp) -> AsyncIterator[str]:
    """Serve `app` on a free loopback port, and yield its origin."""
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
