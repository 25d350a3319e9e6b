"""Gemini generateContent."""

import re
from base64 import urlsafe_b64encode
from typing import Any
from urllib.parse import quote

from readproof.orchestrator.gateway.dialects.base import Dialect, count, dig, given, items, joined
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Reply, Usage

_ROLES = {"user": "user", "assistant": "model"}


class Gemini(Dialect):
    """The dialect of Gemini's generateContent API."""

    default_url = "https://generativelanguage.googleapis.com"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    # Twice the highest documented figure, since those are approximate.
    image_tokens = 4_500

    @property
    def url(self) -> str:
        base = self.base if re.search(r"/v1\w*$", self.base) else f"{self.base}/v1"
        return f"{base}/models/{quote(self.model.removeprefix('models/'), safe='')}:generateContent"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def body(self, chat: Chat) -> dict[str, Any]:
        return given(
            contents=[{"role": _ROLES[m.role], "parts": [_part(part) for part in m.parts]} for m in chat.messages],
            systemInstruction=chat.system and {"role": "user", "parts": [{"text": chat.system}]},
            generationConfig=given(
                maxOutputTokens=chat.max_tokens,
                responseMimeType=chat.schema and "application/json",
                responseJsonSchema=chat.schema,
                temperature=chat.temperature,
            ),
        )

    def usage(self, answer: object) -> Usage:
        usage = dig(answer, "usageMetadata")
        prompt = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
        output = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
        return Usage(
            input=prompt,
            output=max(output, count(usage, "totalTokenCount") - prompt if prompt else 0),
            cache_read=count(usage, "cachedContentTokenCount"),
        )

    def reply(self, answer: object) -> Reply | None:
        if (candidate := dig(answer, "candidates", 0)) is None:
            return Reply("", "content_filter") if dig(answer, "promptFeedback", "blockReason") else None
        text = joined([dig(part, "text") for part in items(candidate, "content", "parts") if not dig(part, "thought")])
        reason = dig(candidate, "finishReason")
        if reason in ("MAX_TOKENS", "CONTINUATION"):
            return Reply(text, "length")
        return Reply(text, "stop" if text or reason in ("STOP", None) else "content_filter")

    def out_of_money(self, status: int, answer: object) -> bool:
        """A daily quota comes with a short delay like any other, though waiting will not help."""
        violations = [found for detail in items(answer, "error", "details") for found in items(detail, "violations")]
        return any("PerDay" in str(dig(violation, "quotaId")) for violation in violations)

    def delay(self, answer: object) -> str | None:
        delays = (dig(detail, "retryDelay") for detail in items(answer, "error", "details"))
        return next((str(delay).removesuffix("s") for delay in delays if delay), None)


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"mimeType": part.media_type, "data": urlsafe_b64encode(part.data).decode()}}
