"""OpenAI Chat Completions, and any server that is compatible with it."""

from base64 import b64encode
from decimal import Decimal
from typing import Any

from readproof.orchestrator.gateway.dialects.base import Dialect, count, dig, given, items, joined
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message, Reply, ToolCall, Usage

_NO_MONEY = ("insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded")


class OpenAI(Dialect):
    """The dialect of OpenAI's Chat Completions API, which many other servers also speak."""

    default_url = "https://api.openai.com/v1"
    key_variables = ("OPENAI_API_KEY",)
    # gpt-4o-mini counts 2,833 and then 5,667 for each of up to 8 tiles.
    image_tokens = 50_000
    cache_write_rate = Decimal("1.25")
    carries_tools = True

    @property
    def url(self) -> str:
        return f"{self.base}/chat/completions"

    def body(self, chat: Chat) -> dict[str, Any]:
        official = self.base == self.default_url
        # Some compatible servers silently ignore the newer name, and OpenAI's reasoning models refuse the older.
        limit_field = self.limit_field or ("max_completion_tokens" if official else "max_tokens")
        system = [{"role": "system", "content": chat.system}] if chat.system else []
        schema = {"name": "reply", "schema": chat.schema, "strict": chat.strict}
        return chat.tuning | given(
            model=self.model,
            messages=[*system, *map(_message, chat.messages)],
            response_format=chat.schema and {"type": "json_schema", "json_schema": schema},
            temperature=chat.temperature,
            tools=[{"type": "function", "function": tool} for tool in chat.tools] or None,
            # A project's own default can be a tier that costs twice as much.
            service_tier="default" if official else None,
            **{limit_field: chat.max_tokens},
        )

    def usage(self, answer: object) -> Usage:
        usage = dig(answer, "usage")
        prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
        # Some servers count reasoning outside the completion. The total shows it; so does its being the larger.
        outside = completion + reasoning if reasoning > completion else 0
        return Usage(
            input=prompt,
            output=max(completion, outside, count(usage, "total_tokens") - prompt if prompt else 0),
            cache_read=count(usage, "prompt_tokens_details", "cached_tokens"),
            cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        )

    def reply(self, answer: object) -> Reply | None:
        message = dig(answer, "choices", 0, "message")
        if not isinstance(message, dict):
            return None
        text = joined([message.get("content"), *(dig(part, "text") for part in items(message, "content"))])
        reason = dig(answer, "choices", 0, "finish_reason")
        if reason == "content_filter" or message.get("refusal"):
            return Reply(text, "content_filter")
        fields = (["id"], ["function", "name"], ["function", "arguments"])
        calls = tuple(ToolCall(*(joined([dig(call, *f)]) for f in fields)) for call in items(message, "tool_calls"))
        return Reply(text, "length" if reason == "length" else "stop", calls=calls)

    def out_of_money(self, status: int, answer: object) -> bool:
        return any(str(dig(answer, "error", field)).endswith(_NO_MONEY) for field in ("type", "code"))


def tool_calls(calls: tuple[ToolCall, ...]) -> list[dict[str, Any]] | None:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in calls
    ] or None


def _message(message: Message) -> dict[str, Any]:
    parts = message.parts
    content = parts[0] if len(parts) == 1 and isinstance(parts[0], str) else list(map(_part, parts)) or None
    tool_fields = given(tool_calls=tool_calls(message.calls), tool_call_id=message.tool_call_id)
    return {"role": message.role, "content": content} | tool_fields


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{b64encode(part.data).decode()}"}}
