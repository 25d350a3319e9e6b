"""What an agent may ask of the gateway's endpoint: the part of Chat Completions whose cost has a bound."""

import base64
import json
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from readproof.common.errors import InputError
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message, ToolCall

_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|webp|gif));base64,")
_Limit = Annotated[int, Meta(ge=1)] | None
_Word = Annotated[str, Meta(pattern=r"^[a-z]{1,16}$")] | None
_TUNING = (
    "top_p", "seed", "stop", "presence_penalty", "frequency_penalty", "reasoning_effort", "verbosity",
    "tool_choice", "parallel_tool_calls",
)  # fmt: skip


class _Text(Struct, frozen=True, tag="text"):
    text: str


class _Picture(Struct, frozen=True, tag="image_url"):
    image_url: dict[str, str]


class _Named(Struct, frozen=True, omit_defaults=True):
    name: str
    arguments: str = ""


class _Call(Struct, frozen=True, tag="function", omit_defaults=True):
    function: _Named
    id: str = ""


class _Function(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _Tool(Struct, frozen=True):
    """A provider's own tools, such as web search, have prices of their own."""

    type: Literal["function"]
    function: _Function


class _Message(Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text | _Picture] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None


class _Format(Struct, frozen=True):
    type: Literal["text", "json_schema", "json_object"]
    json_schema: dict[str, Any] = {}


class ChatRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """Any other field is refused: each could cost more than the bound allows for."""

    messages: Annotated[list[_Message], Meta(min_length=1)]
    max_tokens: _Limit = None
    max_completion_tokens: _Limit = None
    response_format: _Format | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: dict[str, bool] | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Call | None = None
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


def parse_request(body: bytes, limit: int) -> tuple[ChatRequest, Chat]:
    try:
        # Twice through the standard library, which reads the lone surrogates that a page can hold.
        clean = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        request = msgspec.json.decode(clean, type=ChatRequest)
        return request, _chat(request, limit)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the gateway cannot carry this request: {error}") from None


def _chat(request: ChatRequest, limit: int) -> Chat:
    system, messages = [], []
    for message in request.messages:
        content = message.content
        parts = (content,) if isinstance(content, str) else tuple(map(_part, content or ()))
        if message.role in ("user", "assistant", "tool"):
            calls = (ToolCall(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ())
            messages.append(Message(message.role, parts, tuple(calls), message.tool_call_id))
        else:
            system += [part for part in parts if isinstance(part, str)]
    form = request.response_format or _Format("text")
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


def _part(part: _Text | _Picture) -> str | Image:
    if isinstance(part, _Text):
        return part.text
    url = part.image_url.get("url", "")
    if not (start := _DATA_URL.match(url)):
        raise ValueError("an image must be a base64 data URL")
    return Image(start[1], base64.b64decode(url[start.end() :], validate=True))
