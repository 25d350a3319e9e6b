"""Gemini's generateContent format, with its stream and countTokens."""

import json
import re
from decimal import Decimal
from itertools import groupby
from urllib.parse import parse_qs, unquote, urlsplit

from testkit.provider.wire import Rejected, Request, ToolUse, Turn, event, pieces, require, signature, text_of

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND"}
_TIER_RATES = {"priority": Decimal(2), "flex": Decimal("0.5")}
_UNAVAILABLE = {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}
# What is under these keys is the caller's own, and keeps its spelling.
_FREE_FORM = ("args", "response", "properties", "parametersJsonSchema", "responseJsonSchema", "labels")


class Gemini(Request):
    """A request to generateContent, streamGenerateContent or countTokens."""

    dialect = "gemini"
    fields = frozenset(
        """cacheControl cachedContent contents continuationToken generationConfig labels model safetySettings
        serviceTier store systemInstruction toolConfig tools""".split()
    )

    def __init__(self, provider, path, headers, body):
        body = _camel(body)
        super().__init__(provider, path, headers, body.get("generateContentRequest", body))
        self.query = parse_qs(urlsplit(path).query)
        self.config = self.body.get("generationConfig") or {}
        self.limit, self.candidates = self.config.get("maxOutputTokens"), self.config.get("candidateCount", 1)
        self.counts_only = ":countTokens" in path
        self.tier = self.body.get("serviceTier", "standard").lower()
        self.rate = _TIER_RATES.get(self.tier, 1)

    @property
    def key(self):
        return self.headers.get("x-goog-api-key") or self.query.get("key", [""])[0]

    @property
    def model(self):
        return unquote(re.search(r"/models/(.+):", self.path)[1])

    @property
    def streamed(self):
        return ":streamGenerateContent" in self.path

    @property
    def contents(self):
        """Neighbours with one role are one turn: the SDK sends a streamed reply back chunk by chunk."""
        runs = groupby(self.body["contents"], lambda content: content.get("role", "user"))
        return [{"role": role, "parts": [part for content in run for part in content["parts"]]} for role, run in runs]

    @property
    def hosted_tools(self):
        return sum(len(tool.keys() - {"functionDeclarations", "computerUse"}) for tool in self.body.get("tools", ()))

    @property
    def tools(self):
        tools = self.body.get("tools", ())
        return {function["name"]: None for tool in tools for function in tool.get("functionDeclarations", ())}

    def prefix(self):
        """The cache is implicit: any prefix that was sent before can match."""
        parts = [self.body.get("tools"), self.body.get("systemInstruction")]
        parts += [part for content in self.body["contents"] for part in content["parts"]]
        return parts, range(len(parts))

    def check(self):
        self.check_fields("contents")
        require(not self.streamed or self.query.get("alt") == ["sse"], "This mock streams only with ?alt=sse.")
        require("cachedContent" not in self.body, "CachedContent not found.", 404)
        require(all(content.get("parts") for content in self.body["contents"]), "contents.parts must not be empty.")
        waiting = []
        for place, content in enumerate(self.contents):
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            answered = [part["functionResponse"]["name"] for part in content["parts"] if "functionResponse" in part]
            require(sorted(answered) == sorted(waiting), f"contents[{place}]: each function call needs one response.")
            calls = [part for part in content["parts"] if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            require(not calls or "thoughtSignature" in calls[0], "Function call is missing a thought_signature.")
            for part in content["parts"]:
                # Protocol buffers take bytes in either alphabet of base64.
                given = part.get("thoughtSignature", signature("thought")).replace("-", "+").replace("_", "/")
                require(given == signature("thought"), "Corrupted thought signature.")

    def check_types(self):
        from google.genai import types
        from pydantic import ValidationError

        body = self.body
        try:
            for kind, values in (
                (types.Content, [*body["contents"], body.get("systemInstruction", {})]),
                (types.Tool, body.get("tools", ())),
                (types.ToolConfig, [body.get("toolConfig", {})]),
                (types.SafetySetting, body.get("safetySettings", ())),
                (types.GenerationConfig, [self.config]),
            ):
                for value in values:
                    kind.model_validate_json(json.dumps(value))
        except ValidationError as error:
            raise Rejected(f"Invalid JSON payload received. {error}") from None

    def read_turns(self):
        yield Turn("system", text_of(self.body.get("systemInstruction", {}).get("parts", ())))
        for content in self.contents:
            parts = [part for part in content["parts"] if "functionResponse" not in part and not part.get("thought")]
            for result in (part["functionResponse"] for part in content["parts"] if "functionResponse" in part):
                yield Turn("tool", "\n".join(_strings(result["response"])), _images(result.get("parts", ())))
            calls = [part["functionCall"] for part in parts if "functionCall" in part]
            if parts:
                role = "assistant" if content.get("role") == "model" else "user"
                yield Turn(role, text_of(parts), _images(parts), [ToolUse(c["name"], c.get("args", {})) for c in calls])

    def count(self, tokens):
        return {"totalTokens": tokens}

    def answer(self, number, reply, usage):
        shown = reply.thinking and self.config.get("thinkingConfig", {}).get("includeThoughts")
        parts = [{"text": reply.thinking, "thought": True}] if shown else []
        parts += [{"text": reply.text}] if reply.text else []
        for place, call in enumerate(reply.calls):
            signed = {"thoughtSignature": signature("thought")} if place == 0 else {}
            parts.append({"functionCall": {"name": call.name, "args": call.arguments}} | signed)
        candidate = {
            "content": {"role": "model"} | ({"parts": parts} if parts else {}),
            "finishReason": "MAX_TOKENS" if usage.cut_short else "STOP",
        }
        counts = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
        }
        return {
            "candidates": [candidate | {"index": index} for index in range(self.candidates)],
            "usageMetadata": {name: count for name, count in counts.items() if count} | {"serviceTier": self.tier},
            "modelVersion": self.model,
            "responseId": f"response-{number}",
        }

    def events(self, answer):
        """Every chunk has a usage, and only the last one's is complete. A function call is never split."""
        prompt = (answer.get("usageMetadata") or {}).get("promptTokenCount", 0)
        so_far = {"usageMetadata": {"promptTokenCount": prompt, "totalTokenCount": prompt}}
        for candidate in answer["candidates"]:
            for part in candidate["content"].get("parts", ()):
                for piece in [part | {"text": text} for text in pieces(part["text"])] if "text" in part else [part]:
                    partial = {"index": candidate["index"], "content": {"role": "model", "parts": [piece]}}
                    yield event(answer | so_far | {"candidates": [partial]}).replace("\n", "\r\n")
        last = [
            candidate | {"content": {"role": "model", "parts": [{"text": ""}]}} for candidate in answer["candidates"]
        ]
        yield event(answer | {"candidates": last}).replace("\n", "\r\n")

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": _STATUSES[status]}}

    def failed(self, answer):
        return _UNAVAILABLE

    def failure_event(self, answer):
        return event(_UNAVAILABLE)


def _camel(value):
    """The API takes each field in either spelling."""
    if isinstance(value, list):
        return [_camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = {re.sub(r"_(\w)", lambda found: found[1].upper(), name): item for name, item in value.items()}
    return {name: item if name in _FREE_FORM else _camel(item) for name, item in renamed.items()}


def _images(parts):
    return [part["inlineData"]["data"] for part in parts if "inlineData" in part]


def _strings(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []
