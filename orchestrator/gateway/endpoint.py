"""The gateway as an HTTP server on loopback, with the routes of all four dialects. A rollout's token is its API key.

This module loads a web server, so import it only when a run needs a model.
"""

import gc
import re
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import msgspec
from anyio.abc import TaskGroup
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import Outbox, task_group
from readproof.common.errors import InputError, ReadproofError, printable
from readproof.common.files import MIB
from readproof.common.serving import served
from readproof.orchestrator.gateway.account import Account, LimitReached
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.dialects.anthropic import Anthropic
from readproof.orchestrator.gateway.dialects.base import Declined, Dialect, Refused, Request
from readproof.orchestrator.gateway.dialects.completions import ChatCompletions
from readproof.orchestrator.gateway.dialects.documents import Json, parsed
from readproof.orchestrator.gateway.dialects.gemini import Gemini
from readproof.orchestrator.gateway.dialects.responses import Responses
from readproof.orchestrator.gateway.failures import CallFailed
from readproof.orchestrator.gateway.gateway import Gateway, GatewaySpec

MAX_REQUEST_BYTES = 32 * MIB
MAX_NESTING = 100

# The named parts of a model call's path.
_Route = dict[str, str | None]

_VERSION = r"/(?P<version>v1(?:alpha|beta)?)"
_ROUTES: dict[str, type[Dialect]] = {
    r"/v1/chat/completions": ChatCompletions,
    r"/v1/responses(?P<counts>/input_tokens)?": Responses,
    r"/v1/messages(?P<counts>/count_tokens)?": Anthropic,
    rf"{_VERSION}/models/.+:(?:generateContent|(?P<stream>streamGenerateContent)|(?P<counts>countTokens))": Gemini,
}
_MODELS = re.compile(rf"{_VERSION}/models(?P<one>/.+)?")
_SERVED = "it serves POST /v1/chat/completions, /v1/responses, /v1/messages and /v1/models/NAME:generateContent"


class _EventStream:
    """A streamed response, which begins with its first event.

    The call does not wait for the agent, and outlasts one that hangs up, so that its usage is still read.
    """

    def __init__(self, dialect: type[Dialect], send: Send, tasks: TaskGroup) -> None:
        self._dialect = dialect
        self._send = send
        self._tasks = tasks
        self._outbox = Outbox()
        self.has_begun = False

    def emit(self, event: Json) -> None:
        name = f"event: {printable(str(event.get('type')))}\n" if self._dialect.names_events else ""
        self.write(b"%sdata: %s\n\n" % (name.encode(), msgspec.json.encode(event)))

    def write(self, data: bytes) -> None:
        if not self.has_begun:
            self.has_begun = True
            self._tasks.start_soon(self._respond)
        self._outbox.put(data)

    def close(self) -> None:
        self._outbox.close()

    async def _respond(self) -> None:
        headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while body := await self._outbox.take():
            await self._send({"type": "http.response.body", "body": body, "more_body": True})
        await self._send({"type": "http.response.body", "body": b""})


@dataclass(frozen=True)
class Endpoint:
    """The ASGI app of a gateway."""

    gateway: Gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpRequest(scope, receive)
        dialect, route = route_of(http)
        if (account := self.gateway.accounts.get(_token(http))) is None:
            response = _error(dialect, 401, "invalid_api_key", "that is not the token of a running rollout")
        elif http.method == "POST" and (route or scope["path"].startswith("/v1")):
            async with task_group() as tasks:
                events = _EventStream(dialect, send, tasks)
                with closing(events), suppress(ClientDisconnect):
                    if whole := await self._answer(account, http, dialect, route, events):
                        await whole(scope, receive, send)
            return
        elif "upgrade" in http.headers:
            # With this status the Codex CLI goes on over HTTP at once.
            response = _error(dialect, 426, "upgrade_required", "the gateway serves no WebSocket; use POST")
        elif http.method == "GET" and (listing := _MODELS.fullmatch(scope["path"])):
            response = _json(_models(dialect, account.model.dialect.model, one=bool(listing["one"])))
        else:
            response = _error(dialect, 404, "not_found", f"the gateway has no such route: {_SERVED}")
        await response(scope, receive, send)

    async def _answer(
        self, account: Account, http: HttpRequest, dialect: type[Dialect], route: _Route | None, events: _EventStream
    ) -> Response | None:
        """None if the answer went to `events`."""
        try:
            if route and route.get("counts"):
                return _json(await self.gateway.count_tokens(account, await _request(http, dialect, route)))
            with self.gateway.attending(account):
                request = await _request(http, dialect, route)
                answer = await self.gateway.relay(account, request, events.emit)
        except ReadproofError as error:
            if not events.has_begun:
                return refusal(http, error, account)
            events.emit(dialect.error(502, "server_error", str(error)))
            return None
        if not request.stream:
            # Without `alt=sse`, Gemini's stream is a list.
            return _json([answer] if route and route.get("stream") else answer)
        events.write(f"data: {dialect.last_data}\n\n".encode() if dialect.last_data else b"")
        return None


def route_of(http: HttpRequest) -> tuple[type[Dialect], _Route | None]:
    """The request's dialect, and the parts of its path if it is a model call. If not, its headers tell."""
    for pattern, dialect in _ROUTES.items():
        if found := re.fullmatch(pattern, http.scope["path"]):
            return dialect, found.groupdict()
    if "x-goog-api-key" in http.headers or "key" in http.query_params:
        return Gemini, None
    return Anthropic if "anthropic-version" in http.headers else ChatCompletions, None


def _token(http: HttpRequest) -> str:
    headers = http.headers
    own = headers.get("x-api-key") or headers.get("x-goog-api-key") or http.query_params.get("key")
    return own or headers.get("authorization", "").partition(" ")[2]


async def _request(http: HttpRequest, dialect: type[Dialect], route: _Route | None) -> Request:
    if route is None:
        raise _NoRoute(f"POST {printable(http.scope['path'][:100])}", _SERVED)
    try:
        body = parsed(_decompressed(await read_body(http), http.headers.get("content-encoding", "identity")))
        if not isinstance(body, dict) or _is_deeper(body, MAX_NESTING):
            raise ValueError(f"it must be a JSON object of at most {MAX_NESTING} levels")
    except (ValueError, RecursionError, zlib.error) as error:
        raise InputError(f"the gateway cannot read the request: {error}") from None
    is_sse = route.get("stream") and http.query_params.get("alt") == "sse"
    stream = bool(is_sse if dialect is Gemini else body.get("stream"))
    headers = {name: value for name, value in http.headers.items() if value.isascii() and value.isprintable()}
    return Request(dialect, body, stream, bool(route.get("counts")), headers, route.get("version") or "v1")


class _NoRoute(Refused):
    """The error for an API that the gateway does not serve, such as embeddings."""


async def read_body(http: HttpRequest) -> bytes:
    body = bytearray()
    async for chunk in http.stream():
        body += chunk
        _check_size(body)
    return bytes(body)


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("gzip", "deflate"):
        # Adding 32 lets zlib take either header.
        _check_size(body := zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(body, MAX_REQUEST_BYTES + 1))
    elif encoding != "identity":
        raise Refused(f"a body in the encoding {encoding!r}", "send it with gzip, or uncompressed")
    return body


def _check_size(body: bytes | bytearray) -> None:
    if len(body) > MAX_REQUEST_BYTES:
        raise LimitReached("agent_crash", f"a request was larger than {MAX_REQUEST_BYTES // MIB} MiB")


def _is_deeper(value: Any, levels: int) -> bool:
    level = [value]
    while level and levels >= 0:
        # The items of each list and object, at a fraction of the cost of a loop in Python.
        level, levels = gc.get_referents(*level), levels - 1
    return bool(level)


def _models(dialect: type[Dialect], name: str, *, one: bool) -> Json:
    """The run's model is the only one. OpenAI's and Anthropic's SDKs each find their own fields in one form."""
    if dialect is Gemini:
        entry: Json = {"name": f"models/{name}", "supportedGenerationMethods": ["generateContent", "countTokens"]}
        return entry if one else {"models": [entry]}
    entry = {"id": name, "object": "model", "created": 0, "owned_by": "readproof"}
    entry |= {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return entry if one else {"object": "list", "data": [entry], "has_more": False, "first_id": name, "last_id": name}


def refusal(http: HttpRequest, error: ReadproofError, account: Account | None = None) -> Response:
    """An error in the shape of the request's dialect. A provider's rejection stays as it is, for an agent to act on."""
    dialect, _ = route_of(http)
    if isinstance(error, CallFailed) and error.kind in ("rejected", "flagged", "too large"):
        is_same = account and account.model.dialect.provider == dialect.provider
        said = error.answer.get("error")
        if is_same and isinstance(said, dict) and isinstance(said.get("message"), str):
            return _json(error.answer, error.status)
        return _error(dialect, error.status, "invalid_request_error", str(error))
    if isinstance(error, CapReached):
        return _error(dialect, 402, "insufficient_quota", str(error))
    if isinstance(error, Declined):
        answer = dialect.error(400, "invalid_request_error", str(error))
        return _json(answer | {"error": answer["error"] | {"details": error.details}}, 400)
    if isinstance(error, InputError):
        is_too_large = isinstance(error, LimitReached) and error.cause == "agent_crash"
        code = "context_length_exceeded" if is_too_large else "invalid_request_error"
        return _error(dialect, 404 if isinstance(error, _NoRoute) else 400, code, str(error))
    return _error(dialect, 502, "gateway_error", str(error))


def _error(dialect: type[Dialect], status: int, code: str, message: str) -> Response:
    return _json(dialect.error(status, code, message), status)


def _json(document: object, status: int = 200) -> Response:
    # The gateway has already retried whatever is worth it, and official clients obey this header.
    headers = {"x-should-retry": "false"} if status >= 400 else None
    return Response(msgspec.json.encode(document), status, headers, "application/json")


@asynccontextmanager
async def open_gateway(spec: GatewaySpec, path: Path, log: FilteringBoundLogger) -> AsyncIterator[Gateway]:
    with closing(Ledger(path, spec.cap, spec.recorded, spec.prices)) as ledger:
        gateway = Gateway(spec, ledger, log)
        async with served(Endpoint(gateway)) as origin:
            gateway.url = f"{origin}/v1"
            try:
                yield gateway
            finally:
                with anyio.CancelScope(shield=True):
                    await gateway.close()
