"""Gemini generateContent."""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar
from urllib.parse import quote

from readproof.journal.calls import ToolCall
from readproof.orchestrator.gateway.dialects import base
from readproof.orchestrator.gateway.dialects.base import MainDialect, Piece, Refused, Request, pieces_in
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message, Part, Reply, Usage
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

# The most tokens that the instructions which the provider adds for computer use are taken to have.
_COMPUTER_USE_TOKENS = 8_000
# Gemini 2 has no levels of thinking, only a number of tokens.
_THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192}
_LARGEST_THINKING_BUDGET = 24_576
_STATUSES = {
    400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 402: "RESOURCE_EXHAUSTED", 403: "PERMISSION_DENIED",
    404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED",
}  # fmt: skip


class Gemini(MainDialect):
    """The dialect of Gemini's generateContent API, which takes each field's name in camel case or in snake case."""

    provider = "gemini"
    title = "generateContent"
    default_url = "https://generativelanguage.googleapis.com"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    # Twice the highest documented figure, since those are approximate.
    image_tokens = 4_500
    unbounded: ClassVar[Mapping[str, str]] = {"cachedContent": base.STORED, "continuationToken": base.STORED}
    translated = (
        "model",
        "contents",
        "systemInstruction",
        "store",
        "labels",
        "maxOutputTokens",
        "temperature",
        "candidateCount",
        "responseMimeType",
        "responseJsonSchema",
        "responseSchema",
    )

    def url(self, request: Request) -> str:
        root = self.base if re.search(r"/v1\w*$", self.base) else f"{self.base}/{request.version}"
        generate = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
        return f"{root}/models/{quote(self._name, safe='')}:{'countTokens' if request.counts else generate}"

    @property
    def _name(self) -> str:
        return self.model.removeprefix("models/")

    def headers(self, key: str, asked: Mapping[str, str]) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def adapted(self, body: Json) -> tuple[Json, str]:
        """In one spelling, so that a limit cannot be given twice. A single object stands for a list of one."""
        body = _camel(body)
        lists = {name: [body[name]] for name in ("contents", "tools") if isinstance(body.get(name), dict)}
        return body | lists | given(generationConfig=_camel(table(body, "generationConfig")) or None), ""

    def check(self, body: Json) -> None:
        super().check(body)
        config = table(body, "generationConfig")
        if not tables(body, "contents") and "generateContentRequest" not in body:
            raise Refused("a request without `contents`", "give a list of one or more")
        if config.get("candidateCount") not in (None, 1):
            raise Refused("`candidateCount` above 1", base.ONE_REPLY)
        if as_text(config.get("responseModalities") or ["text"]).lower() != '["text"]':
            raise Refused("`responseModalities`", base.TEXT_ONLY)
        if as_text(body.get("serviceTier")).lower() not in ("", "unspecified", "standard", "flex"):
            raise Refused(f"`serviceTier` {body['serviceTier']!r}", base.STANDARD_TIER)
        for tool in tables(body, "tools"):
            for name in without(given(**_camel(tool)), "functionDeclarations", "computerUse"):
                raise Refused(f"`{name}` in `tools`", base.HOSTED)
        for key, found in objects(body):
            if key == "filedata":
                raise Refused("`fileData`", base.MEDIA)
            if key == "inlinedata" and not (kind := string(_camel(found), "mimeType")).startswith("image/"):
                raise Refused(f"`inlineData` of type `{kind}`", base.MEDIA)

    def output_limit(self, body: Json) -> object:
        return dig(body, "generationConfig", "maxOutputTokens")

    def pinned(self, request: Request, limit: int, effort: str | None) -> Json:
        body = without(request.body, "model")
        if request.counts:
            whole = table(body, "generateContentRequest")
            return body | given(generateContentRequest=whole | {"model": f"models/{self._name}"} if whole else None)
        config = table(body, "generationConfig") | {"maxOutputTokens": limit}
        if effort:
            thinking = without(_camel(table(config, "thinkingConfig")), "thinkingBudget", "thinkingLevel")
            if effort == "none" or self._name.startswith("gemini-2"):
                thinking["thinkingBudget"] = _THINKING_BUDGETS.get(effort, _LARGEST_THINKING_BUDGET)
            else:
                thinking["thinkingLevel"] = effort.upper()
            config["thinkingConfig"] = thinking
        return body | {"generationConfig": config}

    def without_schema(self, body: Json) -> Json:
        if not _schema(config := table(body, "generationConfig")):
            return body
        return body | {"generationConfig": without(config, "responseMimeType", "responseJsonSchema", "responseSchema")}

    def hidden_tokens(self, body: Json, stored: Mapping[str, int]) -> int:
        return _COMPUTER_USE_TOKENS * sum("computerUse" in _camel(tool) for tool in tables(body, "tools"))

    def messages(self, body: Json) -> Iterator[Message]:
        if system := _parts(tables(body, "systemInstruction", "parts")):
            yield Message("system", system)
        for content in tables(body, "contents"):
            parts = list(map(_camel, tables(content, "parts")))
            for result in filter(None, (table(part, "functionResponse") for part in parts)):
                said = (as_text(result.get("response")), *_parts(tables(result, "parts")))
                yield Message("tool", said, answers=string(result, "id"))
            if _parts(parts) or _calls(parts):
                yield Message("assistant" if content.get("role") == "model" else "user", _parts(parts), _calls(parts))

    def chat(self, body: Json, limit: int) -> Chat:
        config = table(body, "generationConfig")
        return Chat("", tuple(self.messages(body)), limit, _schema(config) or None, config.get("temperature"))

    def left_out(self, body: Json) -> list[str]:
        return super().left_out(without(body, "generationConfig") | table(body, "generationConfig"))

    def body(self, chat: Chat) -> Json:
        system, turns = chat.system_and_turns()
        return given(
            contents=[_content("model" if turn.role == "assistant" else "user", turn.parts) for turn in turns],
            systemInstruction=_content("user", system) if system else None,
            generationConfig=given(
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
            priority=string(usage, "serviceTier").lower() == "priority",
        )

    def reply(self, answer: object) -> Reply | None:
        if (candidate := dig(answer, "candidates", 0)) is None:
            return Reply("", "content_filter") if dig(answer, "promptFeedback", "blockReason") else None
        parts, reason = tables(candidate, "content", "parts"), dig(candidate, "finishReason")
        text = "".join(string(part, "text") for part in parts if not part.get("thought"))
        stopped = text or reason in ("STOP", None)
        return Reply(
            text,
            "length" if reason in ("MAX_TOKENS", "CONTINUATION") else "stop" if stopped else "content_filter",
            calls=_calls(parts),
            reasoning="".join(string(part, "text") for part in parts if part.get("thought")),
        )

    def answer(self, reply: Reply) -> Json:
        reason, usage = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}[reply.finish], reply.usage
        return {
            "candidates": [{"index": 0, "content": _content("model", [reply.text]), "finishReason": reason}],
            "modelVersion": self.model,
            "usageMetadata": {
                "promptTokenCount": usage.input,
                "cachedContentTokenCount": usage.cache_read,
                "candidatesTokenCount": usage.output,
                "totalTokenCount": usage.input + usage.output,
            },
        }

    def token_count(self, tokens: int) -> Json:
        return {"totalTokens": tokens}

    def pieces(self, event: Json) -> Iterator[Piece]:
        for part in tables(event, "candidates", 0, "content", "parts"):
            yield from pieces_in(part, bool(part.get("thought")), "text")

    def without_empty_pieces(self, event: Json) -> Json | None:
        """An agent sends each part of a stream back, and the API can refuse one that is empty."""
        content = table(event, "candidates", 0, "content")
        if parts := tables(content, "parts"):
            kept = [part for part in parts if without(part, "thought") != {"text": ""}]
            if not kept and not self.finishes(event):
                return None
            content["parts"] = kept or parts
        return event

    def finishes(self, event: Json) -> bool:
        return bool(dig(event, "candidates", 0, "finishReason") or dig(event, "promptFeedback", "blockReason"))

    def assembled(self, events: list[Json]) -> Json:
        answer = {name: value for event in events for name, value in event.items()}
        candidates = [table(event, "candidates", 0) for event in events if tables(event, "candidates")]
        content = {"parts": [part for candidate in candidates for part in tables(candidate, "content", "parts")]}
        merged = {name: value for candidate in candidates for name, value in candidate.items()}
        return answer | {"candidates": [merged | {"content": content}] if candidates else []}

    def events(self, answer: Json) -> Iterator[Json]:
        yield answer

    def out_of_money(self, status: int, answer: object) -> bool:
        """A daily quota comes with a short delay like any other, though waiting will not help."""
        violations = [found for detail in tables(answer, "error", "details") for found in tables(detail, "violations")]
        return any("PerDay" in string(violation, "quotaId") for violation in violations)

    def delay(self, answer: object) -> str | None:
        delays = (detail.get("retryDelay") for detail in tables(answer, "error", "details"))
        return next((str(delay).removesuffix("s") for delay in delays if delay), None)

    @classmethod
    def error(cls, status: int, code: str, message: str) -> Json:
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNAVAILABLE")}}


def _camel(found: Json) -> Json:
    return {re.sub(r"_(\w)", lambda letter: letter[1].upper(), name): value for name, value in found.items()}


def _schema(config: Json) -> Json:
    """As a JSON schema. In Gemini's own form, the types are in capitals."""

    def lowered(value: Any) -> Any:
        if isinstance(value, dict):
            fields = without(value, "propertyOrdering", "property_ordering").items()
            return {k: v.lower() if k == "type" and isinstance(v, str) else lowered(v) for k, v in fields}
        return list(map(lowered, value)) if isinstance(value, list) else value

    return table(config, "responseJsonSchema") or table(lowered(config.get("responseSchema")))


def _parts(parts: list[Json]) -> tuple[Part, ...]:
    found: list[Part] = []
    for part in map(_camel, parts):
        if blob := _camel(table(part, "inlineData")):
            found.append(image(string(blob, "mimeType"), string(blob, "data")))
        elif string(part, "text") and not part.get("thought"):
            found.append(part["text"])
    return tuple(found)


def _calls(parts: list[Json]) -> tuple[ToolCall, ...]:
    calls = filter(None, (table(part, "functionCall") for part in parts))
    return tuple(ToolCall(string(call, "name"), as_text(call.get("args", {})), string(call, "id")) for call in calls)


def _content(role: str, parts: Iterable[Part]) -> Json:
    written: list[Json] = []
    for part in parts:
        if isinstance(part, Image):
            written.append({"inlineData": {"mimeType": part.media_type, "data": urlsafe_b64encode(part.data).decode()}})
        elif isinstance(part, str):
            written.append({"text": part})
    return {"role": role, "parts": written}
