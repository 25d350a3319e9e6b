"""What OpenAI's two APIs share, and with them the many servers that are compatible."""

import math
import re
import struct
from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from urllib.parse import urlsplit

from readproof.orchestrator.gateway.dialects import base
from readproof.orchestrator.gateway.dialects.base import Dialect, Refused
from readproof.orchestrator.gateway.dialects.chat import CacheMark, Image, Part, Usage
from readproof.orchestrator.gateway.dialects.documents import Json, count, dig, image, string, table, tables, without
from readproof.orchestrator.gateway.dialects.fields import objects

CACHE_MARK = "prompt_cache_breakpoint"
REASONING_MODEL = re.compile(r"gpt-([5-9]|\d\d)|o\d")
# Some belong to compatible servers: OpenRouter, xAI, vLLM, llama.cpp and Gemini.
UNBOUNDED = {
    **dict.fromkeys(("web_search_options", "search_parameters", "plugins", "mcp_servers"), base.HOSTED),
    **dict.fromkeys(("models", "fallbacks", "preset"), base.OTHER_MODELS),
    **dict.fromkeys(("n_predict", "max_new_tokens"), "it overrides the output limit; use the API's own field"),
}
UNSEEN = (
    "model",
    "stream",
    "stream_options",
    "store",
    "user",
    "metadata",
    "safety_identifier",
    "service_tier",
    "prompt_cache_key",
)

_NO_MONEY = ("insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded")
_FEATURE_HEADER = re.compile(r"openai-beta|x-codex-beta-features|x-openai-internal-codex-.*|(x-)?anthropic-beta")
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")
_MEDIA = re.compile(r"(input_)?(file|document|audio|video)(_url|_reference)?")
_IMAGES = ("image_url", "input_image", "computer_screenshot")


class OpenAI(Dialect):
    """The base of the Chat Completions and Responses dialects."""

    provider = "openai"
    default_url = "https://api.openai.com/v1"
    key_variables = ("OPENAI_API_KEY",)
    # gpt-4o-mini counts 2,833 and then 5,667 for each of up to 8 tiles.
    image_tokens = 50_000
    cache_write_rate = Decimal("1.25")

    @cached_property
    def is_official(self) -> bool:
        """Regional hosts, such as eu.api.openai.com, are too."""
        return f".{urlsplit(self.base).hostname}".endswith(".api.openai.com")

    def headers(self, key: str, asked: Mapping[str, str]) -> dict[str, str]:
        features = {name: value for name, value in asked.items() if _FEATURE_HEADER.fullmatch(name)}
        return features | ({"authorization": f"Bearer {key}"} if key else {})

    def most_tokens_of(self, encoded: str) -> int:
        """Today's models count up to 2.5 tokens for each 32 pixels square. A PNG has its size in its first bytes."""
        start = image("", encoded.partition(",")[2][:32]).data
        if not (REASONING_MODEL.match(self.model) and start.startswith(b"\x89PNG") and len(start) == 24):
            return self.image_tokens
        width, height = struct.unpack(">16xII", start)
        return min(self.image_tokens, 2_000 + math.ceil(width / 32) * math.ceil(height / 32) * 5 // 2)

    def check(self, body: Json) -> None:
        super().check(body)
        if (tier := body.get("service_tier")) not in (None, "auto", "default", "flex"):
            raise Refused(f"`service_tier` {tier!r}", base.STANDARD_TIER)
        for part in (found for key, found in objects(body) if key in ("content", "output", "input")):
            if _MEDIA.fullmatch(kind := string(part, "type")):
                raise Refused(f"a part of type `{kind}`", base.MEDIA)
            if (kind in _IMAGES or part.get("image_url")) and not _DATA_URL.match(_image_url(part)):
                what = "`file_id`" if part.get("file_id") else "an `image_url` that is not a base64 data URL"
                raise Refused(what, base.MEDIA)

    def rejected_fields(self, body: Json, error: str) -> set[str]:
        return {"service_tier"} & body.keys() if "service_tier" in error and not self.is_official else set()

    def without_optional(self, body: Json, fields: set[str]) -> Json:
        return without(body, *fields & {"service_tier"})

    def _pins(self, body: Json) -> Json:
        # A project's own default can be a tier that costs twice as much.
        return {"model": self.model, "service_tier": "flex" if body.get("service_tier") == "flex" else "default"}

    def _usage(self, answer: object, input_name: str, output_name: str) -> Usage:
        usage = dig(answer, "usage")
        taken, made, details = count(usage, input_name), count(usage, output_name), dig(usage, f"{input_name}_details")
        reasoning = count(usage, f"{output_name}_details", "reasoning_tokens")
        # Some servers count reasoning outside the completion. The total shows it; so does its being the larger.
        outside = made + reasoning if reasoning > made else 0
        lifetimes = table(details, "cache_write_tokens_details")
        return Usage(
            input=taken,
            output=max(made, outside, count(usage, "total_tokens") - taken if taken else 0),
            cache_read=count(details, "cached_tokens"),
            cache_write=count(details, "cache_write_tokens"),
            long_cache_write=count(lifetimes, "ttl_12h_tokens") if lifetimes else None,
            priority=dig(answer, "service_tier") in ("priority", "fast"),
        )

    def surcharge(self, usage: Usage) -> Decimal:
        is_regional = self.is_official and urlsplit(self.base).hostname != "api.openai.com"
        return Decimal("1.1") if is_regional else Decimal(1)

    def out_of_money(self, status: int, answer: object) -> bool:
        return any(str(dig(answer, "error", field)).endswith(_NO_MONEY) for field in ("type", "code"))

    @classmethod
    def error(cls, status: int, code: str, message: str) -> Json:
        kind = "invalid_request_error" if status in (400, 404) else code
        return {"error": {"type": kind, "code": code, "message": message, "param": None}}


def parts_of(content: object) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (content,)
    parts: list[Part] = []
    for part in [content] if isinstance(content, dict) else tables(content):
        if start := _DATA_URL.match(url := _image_url(part)):
            parts.append(image(start[1], url[start.end() :]))
        elif text := string(part, "text") or string(part, "refusal") or string(part, "stdout"):
            parts.append(text)
        if part.get(CACHE_MARK):
            parts.append(CacheMark())
    return tuple(parts)


def data_url(picture: Image) -> str:
    return f"data:{picture.media_type};base64,{b64encode(picture.data).decode()}"


def _image_url(part: Json) -> str:
    return string(part, "image_url") or string(part, "image_url", "url")
