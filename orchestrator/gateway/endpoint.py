"""The gateway as an OpenAI-compatible endpoint on loopback. A rollout's token is its API key."""

import base64
import json
import re
import time
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from readproof.orchestrator.gateway.chat import Chat, Image, Message, Reply
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.gateway.ledger import CapReached
from readproof.scorer.disk import MIB
from readproof.scorer.errors import InputError, ReadproofError

MAX_REQUEST_BYTES = 32 * MIB

_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|webp|gif));base64,")
_Limit = Annotated[int, Meta(ge=1)] | None


class _Text(Struct, frozen=True, tag="text"):
    text: str


class _Picture(Struct, frozen=True, tag="image_url"):
    image_url: dict[str, str]


class _Message(Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Text | _Picture]


class _Format(Struct, frozen=True):
    type: Literal["text", "json_schema"]
    json_schema: dict[str, Any] = {}


class _Request(Struct, frozen=True, forbid_unknown_fields=True):
    """Any other field is refused: each could cost more than the bound allows for. `model` is ignored."""

    messages: Annotated[list[_Message], Meta(min_length=1)]
    model: str = ""
    max_tokens: _Limit = None
    max_completion_tokens: _Limit = None
    response_format: _Format | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    n: Literal[1] | None = None
    stream: bool | None = None


def endpoint(gateway: Gateway) -> Starlette:
    async def complete(request: Request) -> Response:
        account = gateway.accounts.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if account is None:
            return _error(401, "invalid_api_key", "that is not the token of a running rollout")
        try:
            chat = _chat(await _body(request), account.model.max_output_tokens)
            return JSONResponse(_completion(await gateway.call(account, chat), account.model.name))
        except CapReached as error:
            return _error(402, "insufficient_quota", str(error))
        except (InputError, ClientDisconnect) as error:
            return _error(400, "invalid_request_error", str(error))
        except ReadproofError as error:
            return _error(502, "gateway_error", str(error))

    return Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise InputError(f"the request is larger than {MAX_REQUEST_BYTES // MIB} MiB")
    return bytes(body)


def _chat(body: bytes, limit: int) -> Chat:
    try:
        # Twice through the standard library, which reads the lone surrogates that a page can hold.
        clean = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        request = msgspec.json.decode(clean, type=_Request)
        if request.stream:
            raise ValueError("replies are not streamed")
        system, messages = [], []
        for message in request.messages:
            parts = (message.content,) if isinstance(message.content, str) else tuple(map(_part, message.content))
            if message.role in ("user", "assistant"):
                messages.append(Message(message.role, parts))
            else:
                system += [part for part in parts if isinstance(part, str)]
    except (ValueError, RecursionError) as error:
        raise InputError(f"the gateway cannot carry this request: {error}") from None
    schema = request.response_format.json_schema.get("schema") if request.response_format else None
    max_tokens = request.max_completion_tokens or request.max_tokens or limit
    return Chat("\n\n".join(system), tuple(messages), max_tokens, schema or None, request.temperature)


def _part(part: _Text | _Picture) -> str | Image:
    if isinstance(part, _Text):
        return part.text
    url = part.image_url.get("url", "")
    if not (start := _DATA_URL.match(url)):
        raise ValueError("an image must be a base64 data URL")
    return Image(start[1], base64.b64decode(url[start.end() :], validate=True))


def _completion(reply: Reply, model: str) -> dict[str, Any]:
    usage = reply.usage
    return {
        "id": f"readproof-{time.time_ns()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": reply.finish}
        ],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
        },
    }


def _error(status: int, kind: str, message: str) -> Response:
    # The gateway has already retried whatever is worth it, and official clients obey this header.
    return JSONResponse(
        {"error": {"type": kind, "code": kind, "message": message}}, status, {"x-should-retry": "false"}
    )
