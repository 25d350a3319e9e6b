"""OpenAI Chat Completions."""

import re
import time
from collections.abc import Iterator
from typing import Any

from readproof.journal.calls import ToolCall
from readproof.orchestrator.gateway.dialects import base
from readproof.orchestrator.gateway.dialects.base import MainDialect, Piece, Refused, Request, pieces_in
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message, Reply, Role, Usage
from readproof.orchestrator.gateway.dialects.documents import (
    Json,
    as_text,
    count,
    dig,
    given,
    string,
    table,
    tables,
    without,
)
from readproof.orchestrator.gateway.dialects.openai import (
    CACHE_MARK,
    REASONING_MODEL,
    UNBOUNDED,
    UNSEEN,
    OpenAI,
    data_url,
    parts_of,
)

ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "assistant": "assistant", "tool": "tool", "function": "tool",
}  # fmt: skip
_LIMITS = ("max_completion_tokens", "max_tokens")
_BEFORE_CACHE_MARKS = re.compile(r"gpt-[34]|gpt-5(?!\.([6-9]|\d\d))|o\d")
_CACHE_OPTIONS = "prompt_cache_options"
_OPTIONAL = {"service_tier", "stream_options", "store"}
_STREAMED = ("content", "refusal", "reasoning", "reasoning_content", "text", "summary", "arguments", "input")


class ChatCompletions(OpenAI, MainDialect):
    """The dialect of OpenAI's Chat Completions API, which many other servers also speak."""

    title = "Chat Completions"
    unbounded = UNBOUNDED | {
        "audio": base.TEXT_ONLY,
        "prediction": "its rejected tokens are billed as output, beyond the limit; leave it out",
    }
    translated = (*UNSEEN, *_LIMITS, "messages", "response_format", "temperature", "n", "modalities", _CACHE_OPTIONS)
    last_data = "[DONE]"

    def url(self, request: Request) -> str:
        return f"{self.base}/chat/completions"

    def check(self, body: Json) -> None:
        super().check(body)
        if not tables(body, "messages"):
            raise Refused("a request without `messages`", "give a list of one or more")
        for name in ("n", "best_of"):
            if body.get(name) not in (None, 1):
                raise Refused(f"`{name}` above 1", base.ONE_REPLY)
        if body.get("modalities") not in (None, ["text"]):
            raise Refused("`modalities`", base.TEXT_ONLY)
        if dig(body, "extra_body", "google", "cached_content"):
            raise Refused("`cached_content`", base.STORED)
        if any(message.get("audio") for message in tables(body, "messages")):
            raise Refused("a message's `audio`", base.MEDIA)
        for tool in tables(body, "tools"):
            if tool.get("type") not in ("function", "custom"):
                raise Refused(f"`{tool.get('type')}` in `tools`", base.HOSTED)

    def output_limit(self, body: Json) -> object:
        """Clients of llama.cpp and LM Studio write -1 for no limit."""
        return next((body[name] for name in _LIMITS if body.get(name) not in (None, -1)), None)

    def pinned(self, request: Request, limit: int, effort: str | None) -> Json:
        body = _unmarked(request.body) if _BEFORE_CACHE_MARKS.match(self.model) else request.body
        # Some compatible servers silently ignore the newer name, and OpenAI's reasoning models refuse the older.
        newer = self.is_official or (REASONING_MODEL.match(self.model) and not body.get("max_tokens"))
        field = self.limit_field or ("max_completion_tokens" if newer else "max_tokens")
        usage = table(body, "stream_options") | {"include_usage": True} if request.stream else None
        if effort and "reasoning" in body:
            # OpenRouter's name for the same setting.
            body = without(body, "reasoning")
        pins = given(reasoning_effort=effort, stream_options=usage, **{field: limit})
        return without(body, *_LIMITS) | self._pins(body) | pins

    def without_schema(self, body: Json) -> Json:
        return without(body, "response_format") if dig(body, "response_format", "type") == "json_schema" else body

    def rejected_fields(self, body: Json, error: str) -> set[str]:
        """A server that takes only a string as a message's content does not name the mark that made it a list."""
        about_marks = re.search("prompt_cache" if self.is_official else r"prompt_cache|\bcontent\b", error)
        named = {name for name in _OPTIONAL & body.keys() if re.search(rf"\b{name}\b", error) and not self.is_official}
        return named | ({CACHE_MARK} if about_marks and _unmarked(body) != body else set())

    def without_optional(self, body: Json, fields: set[str]) -> Json:
        return without(_unmarked(body) if CACHE_MARK in fields else body, *fields)

    def amended(self, body: Json, error: str) -> tuple[Json, str] | None:
        if body.get("tools") and "reasoning_effort" not in body and re.search(r"tools\b.*\breasoning", error, re.I):
            why = "this model takes tools on Chat Completions only without reasoning; Responses allows both"
            return body | {"reasoning_effort": "none"}, f"calls that went with reasoning effort `none`, since {why}"
        return None

    def messages(self, body: Json) -> Iterator[Message]:
        for message in tables(body, "messages"):
            role, answers = ROLES.get(string(message, "role"), "user"), string(message, "tool_call_id")
            yield Message(role, parts_of(message.get("content")), _calls(message), answers)

    def chat(self, body: Json, limit: int) -> Chat:
        schema = table(body, "response_format", "json_schema", "schema") or None
        return Chat("", tuple(self.messages(body)), limit, schema, body.get("temperature"))

    def left_out(self, body: Json) -> list[str]:
        is_json_mode = dig(body, "response_format", "type") == "json_object"
        return super().left_out(body) + (["response_format"] if is_json_mode else [])

    def body(self, chat: Chat) -> Json:
        schema = {"name": "reply", "schema": chat.schema, "strict": is_strict(chat.schema)}
        return given(
            messages=list(map(_message, chat.all_messages)),
            response_format=chat.schema and {"type": "json_schema", "json_schema": schema},
            temperature=chat.temperature,
            store=False,
        )

    def usage(self, answer: object) -> Usage:
        return self._usage(answer, "prompt_tokens", "completion_tokens")

    def reply(self, answer: object) -> Reply | None:
        message = dig(answer, "choices", 0, "message")
        if not isinstance(message, dict):
            return None
        text = "".join(part for part in parts_of(message.get("content")) if isinstance(part, str))
        reason = dig(answer, "choices", 0, "finish_reason")
        if reason == "content_filter" or message.get("refusal"):
            return Reply(text, "content_filter")
        reasoning = string(message, "reasoning") or string(message, "reasoning_content")
        return Reply(text, "length" if reason == "length" else "stop", calls=_calls(message), reasoning=reasoning)

    def answer(self, reply: Reply) -> Json:
        usage, message = reply.usage, {"role": "assistant", "content": reply.text}
        return {
            "id": f"readproof-{time.time_ns()}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reply.finish}],
            "usage": {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read},
            },
        }

    def pieces(self, event: Json) -> Iterator[Piece]:
        delta = table(event, "choices", 0, "delta")
        for holder in (delta, table(delta, "function_call")):
            yield from pieces_in(holder, "message", *_STREAMED)
        for detail in tables(delta, "reasoning_details"):
            yield from pieces_in(detail, ("reasoning", count(detail, "index")), *_STREAMED)
        for call in tables(delta, "tool_calls"):
            # Gemini's compatible server gives no index, and each call whole.
            place = count(call, "index") if "index" in call else string(call, "id")
            yield from pieces_in(table(call, "function") or table(call, "custom"), ("call", place), *_STREAMED)

    def finishes(self, event: Json) -> bool:
        return bool(dig(event, "choices", 0, "finish_reason"))

    def assembled(self, events: list[Json]) -> Json:
        answer: Json = {}
        choice: Json = {"message": {}}
        for event in events:
            answer |= given(**without(event, "choices"))
            choice |= given(finish_reason=dig(event, "choices", 0, "finish_reason"))
            _merge(choice["message"], table(event, "choices", 0, "delta"))
        return answer | {"choices": [choice]}

    def events(self, answer: Json) -> Iterator[Json]:
        choice = table(answer, "choices", 0)
        calls = [call | {"index": index} for index, call in enumerate(tables(choice, "message", "tool_calls"))]
        delta = table(choice, "message") | given(tool_calls=calls or None)
        yield answer | {"object": "chat.completion.chunk", "choices": [without(choice, "message") | {"delta": delta}]}

    def is_unasked(self, event: Json, body: Json) -> bool:
        return not event.get("choices") and not dig(body, "stream_options", "include_usage")

    def error_in(self, answer: object) -> Json | None:
        choice = table(answer, "choices", 0)
        failed = {"message": "the reply ended with finish_reason `error`"}
        unexplained = failed if choice.get("finish_reason") == "error" else None
        return super().error_in(answer) or super().error_in(choice) or unexplained


def is_strict(schema: Any) -> bool:
    """Whether OpenAI can enforce a schema: each of its objects must be closed, and require all of its properties."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        if schema.get("additionalProperties") is not False or any(
            n not in required for n in table(schema, "properties")
        ):
            return False
    return all(map(is_strict, schema.values()))


def _unmarked(body: Json) -> Json:
    messages = []
    for message in tables(body, "messages"):
        parts = [without(part, CACHE_MARK) for part in tables(message, "content")]
        if parts != tables(message, "content"):
            is_one_text = len(parts) == 1 and "text" in parts[0]
            message = message | {"content": parts[0]["text"] if is_one_text else parts}
        messages.append(message)
    return without(body, _CACHE_OPTIONS) | {"messages": messages}


def _calls(message: Json) -> tuple[ToolCall, ...]:
    calls = [(table(c, "function") or table(c, "custom"), string(c, "id")) for c in tables(message, "tool_calls")]
    calls += [(call, "")] if (call := table(message, "function_call")) else []
    return tuple(ToolCall(string(c, "name"), as_text(c.get("arguments", c.get("input"))), id_) for c, id_ in calls)


def _message(message: Message) -> Json:
    parts = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in message.parts
        if isinstance(part, str | Image)
    ]
    has_image = any(isinstance(part, Image) for part in message.parts)
    return {"role": message.role, "content": parts if has_image else message.text}


def _merge(whole: Json, delta: Json) -> None:
    for key, value in given(**delta).items():
        if key in _STREAMED and isinstance(value, str):
            whole[key] = string(whole, key) + value
        elif isinstance(value, dict):
            whole[key] = table(whole, key)
            _merge(whole[key], value)
        elif isinstance(value, list):
            items = whole[key] = tables(whole, key)
            for item in tables(value):
                same = [known for known in items if "index" in item and known.get("index") == item["index"]]
                if not same:
                    items.append({})
                _merge((same or items)[-1], item)
        else:
            whole[key] = value
