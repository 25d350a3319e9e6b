"""Anthropic Messages."""

from base64 import b64encode
from decimal import Decimal
from typing import Any

from readproof.orchestrator.gateway.dialects.base import Dialect, count, dig, given, items, joined
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Reply, Usage

_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "pause_turn")
_REFUSED = ("refusal", "schema_enforcement_failed")


class Anthropic(Dialect):
    """The dialect of Anthropic's Messages API."""

    default_url = "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY",)
    image_tokens = 5_000
    # We never ask for a cache write. Should one be reported all the same, this is the costlier kind.
    cache_write_rate = Decimal(2)
    # A workspace can default to US-only inference, and older models reject the field that would undo it.
    surcharge = Decimal("1.1")
    writes_cache_unasked = False

    @property
    def url(self) -> str:
        return f"{self.base.removesuffix('/v1')}/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2026-10-21"} | super().headers(key)

    def body(self, chat: Chat) -> dict[str, Any]:
        # No temperature: this version of the API rejects it.
        return given(
            model=self.model,
            max_tokens=chat.max_tokens,
            system=chat.system,
            messages=[{"role": m.role, "content": [_part(part) for part in m.parts]} for m in chat.messages],
            output_config=chat.schema and {"format": {"type": "json_schema", "schema": chat.schema}},
        )

    def usage(self, answer: object) -> Usage:
        usage = dig(answer, "usage")
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return Usage(
            input=count(usage, "input_tokens") + read + written,
            output=count(usage, "output_tokens"),
            cache_read=read,
            cache_write=written,
            surcharged=dig(usage, "inference_geo") == "us",
        )

    def reply(self, answer: object) -> Reply | None:
        if not isinstance(dig(answer, "content"), list):
            return None
        text = joined([dig(block, "text") for block in items(answer, "content") if dig(block, "type") == "text"])
        reason = dig(answer, "stop_reason")
        return Reply(text, "length" if reason in _CUT_SHORT else "content_filter" if reason in _REFUSED else "stop")

    def out_of_money(self, status: int, answer: object) -> bool:
        message = str(dig(answer, "error", "message")).lower()
        self_set = status == 400 and any(words in message for words in ("usage limit", "spend limit", "credit balance"))
        return self_set or dig(answer, "error", "details", "error_code") == "enforced_spend_limit_reached"


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
    return {"type": "image", "source": source}
