"""Anthropic's Messages format, with count_tokens."""

import json
from decimal import Decimal

from testkit.provider.sdk_types import conform
from testkit.provider.wire import Request, ToolUse, Turn, blocks, event, objects, pieces, require, signature, text_of

_OLD, _NEW = "2023-06-01", "2026-10-21"
_SAMPLING = {"temperature", "top_p", "top_k"}
_COUNTED = {
    "cache_control",
    "messages",
    "model",
    "output_config",
    "speed",
    "system",
    "thinking",
    "tool_choice",
    "tools",
}
_FIELDS = _COUNTED | set(
    "container diagnostics inference_geo max_tokens metadata service_tier stop_sequences stream".split()
)
_BETA_FIELDS = set(
    """billing_policy compaction context_management fallback_credit_token fallbacks mcp_servers resumption
    server_timeout_minutes thread""".split()
)
_HOSTED = ("web_search", "web_fetch", "code_execution")
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
_OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


class Messages(Request):
    """A request to Messages, or to count its tokens."""

    dialect = "messages"

    @property
    def key(self):
        return self.headers.get("x-api-key") or super().key

    @property
    def counts_only(self):
        return "/count_tokens" in self.path

    @property
    def beta(self):
        return "anthropic-beta" in self.headers or "beta=true" in self.path

    @property
    def fields(self):
        sampling = _SAMPLING if self.headers.get("anthropic-version") == _OLD else set()
        return (_COUNTED if self.counts_only else _FIELDS | sampling) | (_BETA_FIELDS if self.beta else set())

    @property
    def limit(self):
        return self.body.get("max_tokens")

    @property
    def rate(self):
        fast, in_us = self.body.get("speed") == "fast", self.body.get("inference_geo") == "us"
        return Decimal(2 if fast else 1) * Decimal("1.1" if in_us else 1)

    @property
    def marks(self):
        return [found["cache_control"] for found in objects(self.body) if found.get("cache_control")]

    @property
    def write_rate(self):
        return Decimal(2 if any(mark.get("ttl") == "1h" for mark in self.marks) else "1.25")

    @property
    def hosted_tools(self):
        return sum((tool.get("type") or "").startswith(_HOSTED) for tool in self.body.get("tools", ()))

    @property
    def tools(self):
        return {tool.get("name") or tool["type"]: None for tool in self.body.get("tools", ())}

    def prefix(self):
        """Nothing is cached but up to a mark. One at the top level stands for the last block."""
        parts = [*self.body.get("tools", ()), *blocks(self.body.get("system"))]
        parts += [block for message in self.body["messages"] for block in blocks(message["content"])]
        marks = [place for place, part in enumerate(parts) if part.get("cache_control")]
        return parts, marks + [len(parts) - 1] * bool(self.body.get("cache_control"))

    def check(self):
        require(self.headers.get("anthropic-version") in (_OLD, _NEW), "anthropic-version: header is required.")
        self.check_fields("model", "messages", *([] if self.counts_only else ["max_tokens"]))
        require(len(self.marks) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
        if (budget := self.body.get("thinking", {}).get("budget_tokens")) is not None:
            require(budget >= 1024, "thinking.budget_tokens: Input should be greater than or equal to 1024.")
            require(self.counts_only or budget < self.limit, "`max_tokens` must be greater than `budget_tokens`.")
        for tool in self.body.get("tools", ()):
            if (tool.get("type") or "").startswith("computer_2"):
                require("computer-use-" in self.headers.get("anthropic-beta", ""), f"{tool['type']} needs its beta.")
        waiting = set()
        for place, message in enumerate(self.body["messages"]):
            parts = blocks(message["content"])
            results = {part["tool_use_id"] for part in parts if part["type"] == "tool_result"}
            require(results == waiting, f"messages.{place}: each `tool_use` needs a `tool_result` right after it.")
            waiting = {part["id"] for part in parts if part["type"] == "tool_use"}
            for part in parts:
                require(part.get("text") != "", f"messages.{place}: text content blocks must be non-empty.")
                if part["type"] == "thinking":
                    vouched = part["signature"] == signature(part["thinking"])
                    require(vouched, f"messages.{place}: Invalid `signature` in `thinking` block.")
            if place == len(self.body["messages"]) - 2 and waiting & self.provider.signed:
                require(parts[0]["type"] == "thinking", f"messages.{place}: Expected `thinking` before `tool_use`.")

    def check_types(self):
        from anthropic.types import beta, message_count_tokens_params, message_create_params

        counting = beta.message_count_tokens_params if self.beta else message_count_tokens_params
        creating = beta.message_create_params if self.beta else message_create_params
        body = {name: value for name, value in self.body.items() if name not in _SAMPLING}
        conform(body, counting.MessageCountTokensParams if self.counts_only else creating.MessageCreateParams)

    def read_turns(self):
        yield Turn("system", text_of(blocks(self.body.get("system"))))
        for message in self.body["messages"]:
            parts = blocks(message["content"])
            results = [blocks(part.get("content")) for part in parts if part["type"] == "tool_result"]
            yield from (Turn("tool", text_of(result), _images(result)) for result in results)
            uses = [part for part in parts if part["type"] == "tool_use"]
            if len(results) < len(parts):
                calls = [ToolUse(use["name"], use["input"], use.get("toolset_name")) for use in uses]
                yield Turn(message["role"], text_of(parts), _images(parts), calls)

    def count(self, tokens):
        return {"input_tokens": tokens}

    def answer(self, number, reply, usage):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        for place, call in enumerate(reply.calls):
            use = {"type": "tool_use", "id": f"toolu_{number}_{place}", "name": call.name, "input": call.arguments}
            content.append(use | {"caller": {"type": "direct"}} | ({"toolset_name": call.group} if call.group else {}))
        if usage.reasoning:
            self.provider.signed |= {block["id"] for block in content if "id" in block}
            content.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": signature(reply.thinking)})
        for_an_hour = usage.cache_write * (self.write_rate == 2)
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": "max_tokens" if usage.cut_short else "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input - usage.cache_read - usage.cache_write,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": usage.cache_write - for_an_hour,
                    "ephemeral_1h_input_tokens": for_an_hour,
                },
                "output_tokens": usage.output,
                "output_tokens_details": {"thinking_tokens": usage.reasoning},
                "service_tier": "standard",
                "speed": self.body.get("speed") or "standard",
                "inference_geo": self.body.get("inference_geo") or "global",
            },
        }

    def events(self, answer):
        """The first event already has a usage, whose output count is not the final one."""
        usage = answer.get("usage") or {}
        begun = answer | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        sent = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(answer["content"]):
            empty = {name: type(block[name])() for name in ("text", "thinking", "signature", "input") if name in block}
            sent.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in _deltas(block)]
            sent.append({"type": "content_block_stop", "index": index})
        final = {name: value for name, value in usage.items() if name.startswith("output_tokens")}
        delta = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
        sent += [{"type": "message_delta", "delta": delta, "usage": final}, {"type": "message_stop"}]
        return [event(data, named=True) for data in sent]

    def error(self, status, message):
        return {"type": "error", "error": {"type": _ERRORS[status], "message": message}}

    def failed(self, answer):
        return _OVERLOADED

    def failure_event(self, answer):
        return event(_OVERLOADED, named=True)


def _images(parts):
    return [part["source"].get("data", "") for part in parts if part["type"] == "image"]


def _deltas(block):
    for name in ("text", "thinking"):
        yield from ({"type": f"{name}_delta", name: piece} for piece in pieces(block.get(name, "")))
    if "signature" in block:
        yield {"type": "signature_delta", "signature": block["signature"]}
    if "input" in block:
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(block["input"])))
