"""Anthropic Messages."""

import re
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import ClassVar

from readproof.journal.calls import ToolCall
from readproof.orchestrator.gateway.dialects import base
from readproof.orchestrator.gateway.dialects.base import Declined, MainDialect, Piece, Refused, Request, pieces_in
from readproof.orchestrator.gateway.dialects.chat import CacheMark, Chat, Image, Message, Part, Reply, Role, Usage
from readproof.orchestrator.gateway.dialects.documents import (
    Json,
    as_text,
    count,
    dig,
    given,
    image,
    string,
    table,
    tables,
    without,
)
from readproof.orchestrator.gateway.dialects.fields import objects

_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "pause_turn", "server_timeout")
_REFUSED = ("refusal", "schema_enforcement_failed")
_ROLES: dict[str, Role] = {"assistant": "assistant", "system": "system"}
# Tools that the agent runs but whose instructions the provider adds, and the most tokens that those are taken to have.
_BUILT_IN = re.compile(r"(computer|browser|bash|text_editor|memory|wait)(_toolset)?_\d+")
_BUILT_IN_TOKENS = 12_000
_SMALLEST_THINKING_BUDGET = 1024
_ERROR_TYPES = {
    400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
    404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error",
}  # fmt: skip
# For each type of block that is streamed in pieces: its field, and the type and the field of its deltas.
_DELTAS = {
    "text": ("text", "text_delta", "text"),
    "thinking": ("thinking", "thinking_delta", "thinking"),
    "tool_use": ("input", "input_json_delta", "partial_json"),
}


class Anthropic(MainDialect):
    """The dialect of Anthropic's Messages API."""

    provider = "anthropic"
    title = "Messages"
    default_url = "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY",)
    image_tokens = 5_000
    cache_write_rate = Decimal("1.25")
    writes_cache_unasked = False
    unbounded: ClassVar[Mapping[str, str]] = {
        "mcp_servers": base.HOSTED,
        "container": base.HOSTED,
        "fallbacks": base.OTHER_MODELS,
        "compaction": base.FURTHER_WORK,
    }
    translated = ("model", "stream", "metadata", "max_tokens", "system", "messages", "temperature", "output_config")
    names_events = True

    def url(self, request: Request) -> str:
        return f"{self.base.removesuffix('/v1')}/v1/messages{'/count_tokens' if request.counts else ''}"

    def headers(self, key: str, asked: Mapping[str, str]) -> dict[str, str]:
        chosen = {name: asked[name] for name in ("anthropic-version", "anthropic-beta") if name in asked}
        # Older clients send the key in a header of its own, which goes with their version of the API.
        login = {"x-api-key": key} if "x-api-key" in asked else {"authorization": f"Bearer {key}"}
        return {"anthropic-version": "2026-10-21"} | chosen | (login if key else {})

    def check(self, body: Json) -> None:
        super().check(body)
        if not tables(body, "messages"):
            raise Refused("a request without `messages`", "give a list of one or more")
        if body.get("thread"):
            details = {"error_code": "thread_unsupported_request", "unsupported": ["thread"]}
            raise Declined("`thread`", base.STORED, details)
        if body.get("speed") not in (None, "standard"):
            raise Refused(f"`speed` {body['speed']!r}", base.STANDARD_TIER)
        if without(table(body, "resumption"), "type"):
            raise Refused("a token in `resumption`", base.STORED)
        for key, found in objects(body):
            kind = string(found, "type")
            if key in ("tools", "definition") and kind not in ("", "custom") and not _BUILT_IN.fullmatch(kind):
                raise Refused(f"`{kind}` in `tools`", base.HOSTED)
            if key == "edits" and not kind.startswith("clear_"):
                raise Refused(f"`{kind}` in `context_management`", base.FURTHER_WORK)
            is_image = kind == "base64" and string(found, "media_type").startswith("image/")
            if (key == "source" and not is_image and kind not in ("text", "content")) or kind == "container_upload":
                raise Refused(f"a `source` of type `{string(found, 'media_type') or kind}`", base.MEDIA)

    def output_limit(self, body: Json) -> object:
        """0 asks only for the cache to be filled, as 1 also does. To another server it can mean no limit."""
        return 1 if body.get("max_tokens") == 0 else body.get("max_tokens")

    def pinned(self, request: Request, limit: int, effort: str | None) -> Json:
        body: Json = request.body | {"model": self.model}
        if request.counts:
            return body
        if effort == "none":
            body["thinking"] = {"type": "disabled"}
        elif effort:
            body["output_config"] = table(body, "output_config") | {"effort": "low" if effort == "minimal" else effort}
        if limit < count(body, "max_tokens") and limit <= (budget := count(body, "thinking", "budget_tokens")):
            if limit <= _SMALLEST_THINKING_BUDGET:
                raise Refused(f"a thinking budget of {budget:,} tokens", f"raise --max-output-tokens from {limit:,}")
            body["thinking"] = table(body, "thinking") | {
                "budget_tokens": max(_SMALLEST_THINKING_BUDGET, limit * 3 // 4)
            }
        return body | {"max_tokens": limit}

    def without_schema(self, body: Json) -> Json:
        if not dig(body, "output_config", "format"):
            return without(body, "output_format")
        return without(body, "output_config") | given(output_config=without(body["output_config"], "format") or None)

    def hidden_tokens(self, body: Json, stored: Mapping[str, int]) -> int:
        tools = [string(found, "type") for key, found in objects(body) if key in ("tools", "definition")]
        return _BUILT_IN_TOKENS * sum(bool(_BUILT_IN.fullmatch(kind)) for kind in tools)

    def messages(self, body: Json) -> Iterator[Message]:
        if system := _parts(body.get("system")):
            yield Message("system", system)
        for message in tables(body, "messages"):
            blocks = tables(message, "content")
            for block in blocks:
                if block.get("type") == "tool_result":
                    yield Message("tool", _parts(block.get("content")), answers=string(block, "tool_use_id"))
            parts, calls = _parts(message.get("content")), _calls(blocks)
            if parts or calls:
                yield Message(_ROLES.get(string(message, "role"), "user"), parts, calls)

    def chat(self, body: Json, limit: int) -> Chat:
        schema = table(body, "output_config", "format", "schema") or table(body, "output_format", "schema") or None
        return Chat("", tuple(self.messages(body)), limit, schema, body.get("temperature"))

    def body(self, chat: Chat) -> Json:
        system, turns = chat.system_and_turns()
        is_plain = all(isinstance(part, str) for part in system)
        # No temperature: this version of the API rejects it.
        return given(
            system="\n\n".join(map(str, system)) if is_plain else _blocks(system),
            messages=[{"role": turn.role, "content": _blocks(turn.parts)} for turn in turns],
            output_config=chat.schema and {"format": {"type": "json_schema", "schema": chat.schema}},
        )

    def usage(self, answer: object) -> Usage:
        usage = dig(answer, "usage")
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        lifetimes = table(usage, "cache_creation")
        return Usage(
            input=count(usage, "input_tokens") + read + written,
            output=count(usage, "output_tokens"),
            cache_read=read,
            cache_write=written,
            long_cache_write=count(lifetimes, "ephemeral_1h_input_tokens") if lifetimes else None,
            surcharged=dig(usage, "inference_geo") == "us",
        )

    def surcharge(self, usage: Usage) -> Decimal:
        """A workspace can default to US-only inference, and older models reject the field that would undo it."""
        return Decimal("1.1") if usage.surcharged else Decimal(1)

    def reply(self, answer: object) -> Reply | None:
        if not isinstance(dig(answer, "content"), list):
            return None
        blocks, reason = tables(answer, "content"), dig(answer, "stop_reason")
        return Reply(
            "".join(string(block, "text") for block in blocks if block.get("type") == "text"),
            "length" if reason in _CUT_SHORT else "content_filter" if reason in _REFUSED else "stop",
            calls=_calls(blocks),
            reasoning="\n\n".join(filter(None, (string(block, "thinking") for block in blocks))),
        )

    def answer(self, reply: Reply) -> Json:
        usage = reply.usage
        return {
            "id": f"msg_{time.time_ns()}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [{"type": "text", "text": reply.text}],
            "stop_reason": {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}[reply.finish],
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input - usage.cache_read,
                "cache_read_input_tokens": usage.cache_read,
                "output_tokens": usage.output,
            },
        }

    def pieces(self, event: Json) -> Iterator[Piece]:
        holder = table(event, "delta") or table(event, "content_block")
        index = count(event, "index")
        return pieces_in(holder, index, "text", "thinking", "partial_json", block=index)

    def ended_block(self, event: Json) -> int | None:
        return count(event, "index") if event.get("type") == "content_block_stop" else None

    def finishes(self, event: Json) -> bool:
        return bool(dig(event, "delta", "stop_reason"))

    def assembled(self, events: list[Json]) -> Json:
        answer: Json = {}
        usage: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            index, delta = count(event, "index"), table(event, "delta")
            answer |= table(event, "message") | (delta if event.get("type") == "message_delta" else {})
            # Each count is the total so far.
            usage |= given(**table(event, "message", "usage")) | given(**table(event, "usage"))
            if "content_block" in event:
                blocks[index] = dict(table(event, "content_block"))
            for key in ("text", "thinking", "signature", "partial_json"):
                if key in delta and index in blocks:
                    blocks[index][key] = string(blocks[index], key) + string(delta, key)
        return answer | {"content": list(blocks.values()), "usage": usage}

    def events(self, answer: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": answer | {"content": [], "stop_reason": None}}
        for index, block in enumerate(tables(answer, "content")):
            field, kind, key = _DELTAS.get(string(block, "type"), ("", "", ""))
            start = block | {field: {} if field == "input" else ""} if field else block
            yield {"type": "content_block_start", "index": index, "content_block": start}
            if field:
                delta = {"type": kind, key: as_text(block.get(field))}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {name: answer.get(name) for name in ("stop_reason", "stop_sequence")}
        yield {"type": "message_delta", "delta": stop, "usage": table(answer, "usage")}
        yield {"type": "message_stop"}

    def out_of_money(self, status: int, answer: object) -> bool:
        message = str(dig(answer, "error", "message")).lower()
        self_set = status == 400 and any(words in message for words in ("usage limit", "spend limit", "credit balance"))
        return self_set or dig(answer, "error", "details", "error_code") == "enforced_spend_limit_reached"

    @classmethod
    def error(cls, status: int, code: str, message: str) -> Json:
        return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


def _parts(content: object) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (content,) if content else ()
    parts: list[Part] = []
    for block in tables(content):
        if block.get("type") == "image":
            parts.append(image(string(block, "source", "media_type"), string(block, "source", "data")))
        elif text := string(block, "text") or string(block, "source", "data"):
            parts.append(text)
    return tuple(parts)


def _calls(blocks: list[Json]) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(string(block, "name"), as_text(block.get("partial_json") or block.get("input")), string(block, "id"))
        for block in blocks
        if block.get("type") == "tool_use"
    )


def _blocks(parts: Iterable[Part]) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        if isinstance(part, Image):
            source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
            blocks.append({"type": "image", "source": source})
        elif not isinstance(part, CacheMark):
            blocks.append({"type": "text", "text": part})
        elif blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return blocks
