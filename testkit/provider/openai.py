"""OpenAI's two formats, Chat Completions and Responses."""

import json
import re
from decimal import Decimal

from testkit.provider.sdk_types import conform
from testkit.provider.wire import Request, ToolUse, Turn, blocks, event, objects, pieces, require, signature, text_of

_COMMON = """metadata model moderation parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention
    safety_identifier service_tier store stream stream_options temperature tool_choice tools top_logprobs top_p user"""
_TIER_RATES = {"priority": Decimal(2), "fast": Decimal(2), "flex": Decimal("0.5")}
_HOSTED = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")


class _OpenAI(Request):
    """What the two formats share: tiers, the cache, strict schemas and errors."""

    @property
    def tier(self):
        asked = self.body.get("service_tier")
        return self.provider.default_tier if asked in (None, "auto") else asked

    @property
    def rate(self):
        return _TIER_RATES.get(self.tier, 1)

    @property
    def write_rate(self):
        return Decimal(2 if any(found.get("ttl") == "12h" for found in objects(self.body)) else "1.25")

    def prefix(self):
        """A breakpoint is where the request marks one, and at its end unless it says `explicit`."""
        parts = [self.body.get("tools"), self.body.get("instructions")]
        for item in self.items:
            parts += [item | {"content": None}, *blocks(item.get("content"))]
        marks = [place for place, part in enumerate(parts[2:], 2) if part.get("prompt_cache_breakpoint")]
        implicit = (self.body.get("prompt_cache_options") or {}).get("mode") != "explicit"
        return parts, marks + [len(parts) - 1] * implicit

    def check_strict_schemas(self):
        for holder in objects({name: self.body.get(name) for name in ("tools", "response_format", "text")}):
            if holder.get("strict") is True:
                for schema in objects(holder.get("schema") or holder.get("parameters")):
                    if schema.get("type") == "object":
                        require(schema.get("additionalProperties") is False, "'additionalProperties' must be false.")
                        missing = schema.get("properties", {}).keys() - set(schema.get("required", ()))
                        require(not missing, f"'required' must include every property. Missing {sorted(missing)}.")

    def error(self, status, message):
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}


class Chat(_OpenAI):
    """A request to Chat Completions."""

    dialect = "chat"
    fields = frozenset(
        f"""{_COMMON} audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
        max_tokens messages modalities n prediction presence_penalty reasoning_effort response_format seed stop
        verbosity web_search_options""".split()
    )

    @property
    def items(self):
        return self.body["messages"]

    @property
    def limit(self):
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    @property
    def candidates(self):
        return self.body.get("n") or 1

    @property
    def hosted_tools(self):
        return int("web_search_options" in self.body)

    @property
    def tools(self):
        return {tool["function"]["name"]: None for tool in self.body.get("tools") or ()}

    def check(self):
        body = self.body
        self.check_fields("model", "messages")
        self.check_strict_schemas()
        require(self.streamed or not body.get("stream_options"), "'stream_options' is only allowed with 'stream'.")
        require(not (body.get("max_tokens") and body.get("max_completion_tokens")), "Set only one output limit.")
        if version := re.match(r"gpt-([5-9](\.\d)?)", self.model):
            require("max_tokens" not in body, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
            refuses_tools = float(version[1]) >= 5.6 and body.get("reasoning_effort") != "none"
            require(not (refuses_tools and self.tools), "Function tools with reasoning need /v1/responses.")
        waiting = set()
        for message in self.items:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A 'tool' message must answer a preceding 'tool_calls'.")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, f"These tool_call_ids have no response message: {sorted(waiting)}.")
                waiting = {call["id"] for call in message.get("tool_calls") or ()}
        require(not waiting, f"These tool_call_ids have no response message: {sorted(waiting)}.")

    def check_types(self):
        from openai.types.chat import completion_create_params as params

        conform(self.body, params.CompletionCreateParams)

    def read_turns(self):
        for message in self.items:
            parts = blocks(message.get("content"))
            images = [part["image_url"]["url"].partition(",")[2] for part in parts if "image_url" in part]
            functions = [call["function"] for call in message.get("tool_calls") or ()]
            calls = [ToolUse(function["name"], json.loads(function["arguments"])) for function in functions]
            yield Turn(message["role"].replace("developer", "system"), text_of(parts), images, calls)

    def answer(self, number, reply, usage):
        message = {"role": "assistant", "content": reply.text or None}
        for place, call in enumerate(reply.calls):
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            made = {"id": f"call_{number}_{place}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(made)
        finish = "length" if usage.cut_short else "tool_calls" if reply.calls else "stop"
        choice = {"finish_reason": finish, "message": message}
        if self.body.get("logprobs"):
            tokens = [{"token": piece, "logprob": -0.1, "bytes": [*piece.encode()]} for piece in pieces(reply.text)]
            choice["logprobs"] = {"content": [token | {"top_logprobs": []} for token in tokens]}
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": self.model,
            "service_tier": self.tier,
            "choices": [{"index": index} | choice for index in range(self.candidates)],
            "usage": {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            },
        }

    def events(self, answer):
        head = {name: value for name, value in answer.items() if name != "usage"} | {"object": "chat.completion.chunk"}
        for choice in answer["choices"]:
            message = choice["message"]
            deltas = [{"role": "assistant", "content": ""}]
            deltas += [{"content": piece} for piece in pieces(message.get("content") or "")]
            for index, call in enumerate(message.get("tool_calls") or ()):
                opening = call | {"function": call["function"] | {"arguments": ""}}
                rest = [{"function": {"arguments": piece}} for piece in pieces(call["function"]["arguments"])]
                deltas += [{"tool_calls": [{"index": index} | part]} for part in (opening, *rest)]
            ending = {"delta": {}, "finish_reason": choice["finish_reason"], "logprobs": choice.get("logprobs")}
            for part in (*({"delta": delta, "finish_reason": None} for delta in deltas), ending):
                yield event(head | {"choices": [{"index": choice["index"]} | part]})
        if (self.body.get("stream_options") or {}).get("include_usage"):
            yield event(head | {"choices": [], "usage": answer.get("usage")})
        yield "data: [DONE]\n\n"

    def failed(self, answer):
        """As OpenRouter reports that the model behind it failed."""
        choice = {"index": 0, "finish_reason": "error", "error": {"code": 502, "message": "The model failed."}}
        return answer | {"choices": [choice | {"message": {"role": "assistant", "content": ""}}]}

    def failure_event(self, answer):
        choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
        head = {"id": answer["id"], "object": "chat.completion.chunk", "created": 1, "model": self.model}
        return event(head | {"error": {"code": 502, "message": "The model failed."}, "choices": [choice]})


class Responses(_OpenAI):
    """A request to Responses. Unless it says `store: false`, a later request can refer to it and to its items."""

    dialect = "responses"
    fields = frozenset(
        f"""{_COMMON} access_programs background background_options context_management conversation image include input
        instructions max_output_tokens max_tool_calls previous_response_id prompt reasoning storage_routing text
        truncation client_metadata""".split()
    )

    @property
    def counts_only(self):
        return self.path.endswith("/input_tokens")

    @property
    def earlier(self):
        return self.provider.stored.get(self.body.get("previous_response_id"), [])

    @property
    def items(self):
        given = self.body["input"]
        return self.earlier + ([{"role": "user", "content": given}] if isinstance(given, str) else given)

    @property
    def stored_tokens(self):
        return len(json.dumps(self.earlier)) // 4

    @property
    def limit(self):
        return self.body.get("max_output_tokens")

    @property
    def hosted_tools(self):
        return sum(tool["type"].startswith(_HOSTED) for tool in self.body.get("tools") or ())

    @property
    def tools(self):
        offered = [*(self.body.get("tools") or ()), *(tool for item in self.items for tool in item.get("tools", ()))]
        return {
            member.get("name", member["type"]): tool["name"] if member is not tool else None
            for tool in offered
            for member in tool.get("tools", [tool])
        }

    def check(self):
        self.check_fields("model", "input")
        self.check_strict_schemas()
        require(self.limit is None or self.limit >= 16, "'max_output_tokens' must be at least 16.")
        require(self.earlier or not self.body.get("previous_response_id"), "Previous response not found.")
        made, answered = set(), set()
        for item in self.items:
            kind = item.get("type", "message")
            if kind == "reasoning" and item.get("encrypted_content"):
                vouched = item["encrypted_content"] == signature("reasoning")
                require(vouched, "The encrypted content could not be verified.")
            elif kind in ("reasoning", "item_reference"):
                require(item["id"] in self.provider.stored, f"Item with id '{item['id']}' not found.", 404)
            elif kind.endswith("_call_output"):
                require(item["call_id"] in made, f"No tool call found for output with call_id {item['call_id']}.")
                answered.add(item["call_id"])
            elif kind in ("function_call", "computer_call", "custom_tool_call"):
                made.add(item["call_id"])
        require(made == answered, f"No tool output found for {sorted(made - answered)}.")

    def check_types(self):
        from openai.types.responses import response_create_params as params

        # Codex sends two fields that the SDK's types lack: `client_metadata`, and the `id` of an input message.
        body = {name: value for name, value in self.body.items() if name != "client_metadata"}
        if isinstance(body["input"], list):
            body["input"] = [_without_id(item) if item.get("type") == "message" else item for item in body["input"]]
        conform(body, params.ResponseCreateParams)

    def read_turns(self):
        yield Turn("system", self.body.get("instructions") or "")
        for item in self.items:
            kind = item.get("type", "message")
            if kind == "function_call":
                call = ToolUse(item["name"], json.loads(item["arguments"]), item.get("namespace"))
                yield Turn("assistant", calls=[call])
            elif kind == "custom_tool_call":
                yield Turn("assistant", calls=[ToolUse(item["name"], item["input"], item.get("namespace"))])
            elif kind == "computer_call":
                yield Turn("assistant", calls=[ToolUse("computer", action) for action in item["actions"]])
            elif kind == "message" or kind.endswith("_call_output"):
                content = item["content" if kind == "message" else "output"]
                parts = [content] if isinstance(content, dict) else blocks(content)
                images = [part["image_url"].partition(",")[2] for part in parts if part.get("image_url")]
                yield Turn(item.get("role", "tool").replace("developer", "system"), text_of(parts), images)

    def count(self, tokens):
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def answer(self, number, reply, usage):
        output = []
        if usage.reasoning:
            summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
            sealed = {"encrypted_content": signature("reasoning")}
            output.append({"type": "reasoning", "id": f"rs_{number}", "summary": summary} | sealed)
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            output.append(message | {"content": content})
        for place, call in enumerate(reply.calls):
            made = {"id": f"fc_{number}_{place}", "call_id": f"call_{number}_{place}"}
            if call.name == "computer":
                made |= {"type": "computer_call", "actions": [call.arguments], "pending_safety_checks": []}
            elif isinstance(call.arguments, str):
                made |= {"type": "custom_tool_call", "name": call.name, "input": call.arguments}
            else:
                made |= {"type": "function_call", "name": call.name, "arguments": json.dumps(call.arguments)}
            if made["type"] != "custom_tool_call":
                made["status"] = "completed"
            output.append(made | ({"namespace": call.group} if call.group else {}))
        if self.body.get("store") is not False:
            self.provider.stored |= {item["id"]: [item] for item in output} | {f"resp_{number}": self.items + output}
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": "incomplete" if usage.cut_short else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if usage.cut_short else None,
            "instructions": self.body.get("instructions"),
            "output": output,
            "parallel_tool_calls": self.body.get("parallel_tool_calls") is not False,
            "tool_choice": self.body.get("tool_choice", "auto"),
            "tools": self.body.get("tools") or [],
            "service_tier": self.tier,
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.input + usage.output,
            },
        }

    def events(self, answer):
        begun = answer | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        sent = [("created", {"response": begun}), ("in_progress", {"response": begun})]
        for index, item in enumerate(answer["output"]):
            empty = {name: type(item[name])() for name in ("content", "summary", "arguments", "input") if name in item}
            sent.append(("output_item.added", {"output_index": index, "item": item | empty}))
            sent += [(kind, {"item_id": item["id"], "output_index": index} | data) for kind, data in _deltas(item)]
            sent.append(("output_item.done", {"output_index": index, "item": item}))
        sent.append((answer["status"], {"response": answer}))
        for number, (kind, data) in enumerate(sent):
            yield event({"type": f"response.{kind}", "sequence_number": number} | data, named=True)

    def failed(self, answer):
        return answer | {"status": "failed", "output": [], "error": {"code": "server_error", "message": "It failed."}}

    def failure_event(self, answer):
        failed = self.failed(answer) | {"usage": None}
        return event({"type": "response.failed", "sequence_number": 10**6, "response": failed}, named=True)


def _without_id(item):
    return {name: value for name, value in item.items() if name != "id"}


def _deltas(item):
    """The events that fill in one item of a response."""
    for field, part_kind, text_kind, more in (
        ("content", "content_part", "output_text", {"logprobs": []}),
        ("summary", "reasoning_summary_part", "reasoning_summary_text", {}),
    ):
        for index, part in enumerate(item.get(field, ())):
            place = {f"{field}_index": index}
            yield f"{part_kind}.added", place | {"part": part | {"text": ""}}
            yield from ((f"{text_kind}.delta", place | more | {"delta": piece}) for piece in pieces(part["text"]))
            yield f"{text_kind}.done", place | more | {"text": part["text"]}
            yield f"{part_kind}.done", place | {"part": part}
    for field in item.keys() & {"arguments", "input"}:
        yield from ((f"{item['type']}_{field}.delta", {"delta": piece}) for piece in pieces(item[field]))
        yield f"{item['type']}_{field}.done", {field: item[field]}
