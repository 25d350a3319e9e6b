"""OpenAI Responses."""

import time
from collections.abc import Iterator, Mapping

from readproof.journal.calls import ToolCall
from readproof.orchestrator.gateway.dialects import base
from readproof.orchestrator.gateway.dialects.base import Piece, Refused, Request, pieces_in
from readproof.orchestrator.gateway.dialects.chat import Chat, Message, Reply, Usage
from readproof.orchestrator.gateway.dialects.completions import ROLES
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
from readproof.orchestrator.gateway.dialects.fields import objects
from readproof.orchestrator.gateway.dialects.openai import UNBOUNDED, UNSEEN, OpenAI, parts_of

# Tools whose instructions the provider adds to the prompt, and the most tokens that those are taken to have.
_BUILT_IN = ("computer", "computer_use_preview", "local_shell", "shell", "apply_patch", "tool_search")
_BUILT_IN_TOKENS = 4_000
_OWN = ("function", "custom", "namespace", "tool_definition", "tool_reference")
_TOOL_FIELDS = ("tools", "add", "replace", "tool", "definition")
_LAST_EVENTS = ("response.completed", "response.incomplete")
_INDEXES = ("output_index", "content_index", "summary_index", "command_index")


class Responses(OpenAI):
    """The dialect of OpenAI's Responses API."""

    title = "Responses"
    unbounded = UNBOUNDED | {
        "conversation": f"{base.STORED}, or use `previous_response_id`",
        "prompt": base.STORED,
        "background": "the reply and its usage would come after the call; set it to false",
        "context_management": base.FURTHER_WORK,
    }
    translated = (*UNSEEN, "input", "instructions", "max_output_tokens", "text", "temperature", "include")
    names_events = True

    def url(self, request: Request) -> str:
        return f"{self.base}/responses{'/input_tokens' if request.counts else ''}"

    def adapted(self, body: Json) -> tuple[Json, str]:
        """The Codex CLI offers a search of OpenAI's cached pages unless it is told not to, and works without one."""
        offered = tables(body, "tools")
        tools = [t for t in offered if not (t.get("type") == "web_search" and t.get("external_web_access") is False)]
        if tools == offered:
            return body, ""
        return body | {"tools": tools}, "calls whose cached `web_search` tool was left out, since its cost has no bound"

    def check(self, body: Json) -> None:
        super().check(body)
        if dig(body, "multi_agent", "enabled"):
            raise Refused("`multi_agent`", base.FURTHER_WORK)
        if any(item.get("type") == "compaction_trigger" for item in tables(body, "input")):
            raise Refused("a `compaction_trigger` item", base.FURTHER_WORK)
        for key, found in objects(body):
            kind = found.get("type")
            if key == "reasoning" and (found.get("mode") not in (None, "standard") or found.get("experimental")):
                raise Refused(
                    f"`reasoning.{'experimental' if found.get('experimental') else 'mode'}`", base.FURTHER_WORK
                )
            if key not in _TOOL_FIELDS or kind is None or kind in _OWN:
                continue
            in_container = kind == "shell" and dig(found, "environment", "type") not in (None, "local")
            if kind not in _BUILT_IN or in_container or (kind == "tool_search" and found.get("execution") != "client"):
                hint = " (for the Codex CLI, give -c web_search=disabled)" if kind == "web_search" else ""
                raise Refused(f"`{kind}` in `tools`", base.HOSTED + hint)

    def output_limit(self, body: Json) -> object:
        return body.get("max_output_tokens")

    def pinned(self, request: Request, limit: int, effort: str | None) -> Json:
        body = request.body
        if request.counts:
            return body | {"model": self.model}
        if effort:
            body = body | {"reasoning": table(body, "reasoning") | {"effort": effort}}
            for item in tables(body, "input"):
                if item.get("type") == "configuration_update" and table(item, "reasoning"):
                    item["reasoning"]["effort"] = effort
        return body | self._pins(body) | {"max_output_tokens": limit}

    def without_schema(self, body: Json) -> Json:
        has_schema = dig(body, "text", "format", "type") == "json_schema"
        return body | {"text": without(body["text"], "format")} if has_schema else body

    def hidden_tokens(self, body: Json, stored: Mapping[str, int]) -> int:
        named = [("previous_response_id", string(body, "previous_response_id"))]
        for item in tables(body, "input"):
            if item.get("type") == "item_reference" or given(**item).keys() == {"id"}:
                named.append(("item_reference", string(item, "id")))
        for field, name in named:
            if name and name not in stored:
                raise Refused(f"a `{field}` that no earlier call of this rollout was given", base.STORED)
        tools = sum(key in _TOOL_FIELDS and found.get("type") in _BUILT_IN for key, found in objects(body))
        return sum(stored.get(name, 0) for _, name in named) + tools * _BUILT_IN_TOKENS

    def messages(self, body: Json) -> Iterator[Message]:
        if instructions := string(body, "instructions"):
            yield Message("system", (instructions,))
        if text := string(body, "input"):
            yield Message("user", (text,))
        for item in tables(body, "input"):
            kind = string(item, "type")
            if kind.endswith("_output"):
                yield Message("tool", parts_of(item.get("output")), answers=string(item, "call_id"))
            elif kind.endswith("_call"):
                yield Message("assistant", (), (_call(item),))
            elif "content" in item and "role" in item:
                yield Message(ROLES.get(string(item, "role"), "user"), parts_of(item["content"]))

    def chat(self, body: Json, limit: int) -> Chat:
        schema = table(body, "text", "format", "schema") or None
        return Chat("", tuple(self.messages(body)), limit, schema, body.get("temperature"))

    def usage(self, answer: object) -> Usage:
        return self._usage(answer, "input_tokens", "output_tokens")

    def reply(self, answer: object) -> Reply | None:
        if not isinstance(dig(answer, "output"), list):
            return None
        output = tables(answer, "output")
        said = [part for item in output if item.get("type") == "message" for part in tables(item, "content")]
        thoughts = [item for item in output if item.get("type") == "reasoning"]
        reason = dig(answer, "incomplete_details", "reason")
        refused = reason == "content_filter" or any(part.get("type") == "refusal" for part in said)
        return Reply(
            "".join(string(part, "text") for part in said),
            "content_filter" if refused else "length" if dig(answer, "status") == "incomplete" else "stop",
            calls=tuple(_call(item) for item in output if string(item, "type").endswith("_call")),
            reasoning="\n\n".join(
                string(p, "text") for t in thoughts for p in tables(t, "summary") + tables(t, "content")
            ),
        )

    def answer(self, reply: Reply) -> Json:
        number, usage = time.time_ns(), reply.usage
        status = "completed" if reply.finish == "stop" else "incomplete"
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.finish)
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": status, "content": [text]}
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.model,
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": [message],
            "parallel_tool_calls": False,
            "tool_choice": "none",
            "tools": [],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input + usage.output,
            },
        }

    def token_count(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def pieces(self, event: Json) -> Iterator[Piece]:
        place = (string(event, "type"), string(event, "item_id"), *(count(event, index) for index in _INDEXES))
        return pieces_in(event, place, "delta", block=count(event, "output_index"))

    def ended_block(self, event: Json) -> int | None:
        return count(event, "output_index") if event.get("type") == "response.output_item.done" else None

    def finishes(self, event: Json) -> bool:
        return event.get("type") in _LAST_EVENTS

    def assembled(self, events: list[Json]) -> Json:
        answer = next((table(event, "response") for event in reversed(events) if "response" in event), {})
        items = [table(event, "item") for event in events if event.get("type") == "response.output_item.done"]
        return answer | {"output": tables(answer, "output") or items}

    def events(self, answer: Json) -> Iterator[Json]:
        started: Json = {"response": answer | {"status": "in_progress", "output": [], "usage": None}}
        events = [("created", started), ("in_progress", started)]
        for index, item in enumerate(tables(answer, "output")):
            events += _item_events(item, {"output_index": index})
        events.append(("incomplete" if answer.get("status") == "incomplete" else "completed", {"response": answer}))
        for number, (name, fields) in enumerate(events):
            yield {"type": f"response.{name}", "sequence_number": number} | fields

    def error_in(self, answer: object) -> Json | None:
        response = table(answer, "response") or table(answer)
        failed = response.get("type") == "error" or response.get("status") == "failed"
        unnested = given(code=response.get("code"), message=response.get("message", "the response failed"))
        return super().error_in(response) or (unnested if failed else None)

    @classmethod
    def error(cls, status: int, code: str, message: str) -> Json:
        """In a stream the API has these fields at the top, and the SDK raises only for an `error` among them."""
        error = super().error(status, code, message)
        return error | table(error, "error") | {"type": "error", "sequence_number": 0}


def _call(item: Json) -> ToolCall:
    arguments = next((item[f] for f in ("arguments", "input", "action", "actions", "operation") if item.get(f)), None)
    name = string(item, "name") or string(item, "type").removesuffix("_call")
    return ToolCall(name, as_text(arguments), string(item, "call_id"))


def _item_events(item: Json, place: Json) -> Iterator[tuple[str, Json]]:
    inside, kind = place | {"item_id": item.get("id")}, item.get("type")
    empty: Json = {"content": []} if kind == "message" else {"arguments": ""} if kind == "function_call" else {}
    yield "output_item.added", place | {"item": item | empty}
    if kind == "function_call":
        yield "function_call_arguments.delta", inside | {"delta": item.get("arguments")}
        yield "function_call_arguments.done", inside | {"arguments": item.get("arguments"), "name": item.get("name")}
    for index, part in enumerate(tables(item, "content") if kind == "message" else ()):
        at, is_text = inside | {"content_index": index}, "text" in part
        yield "content_part.added", at | {"part": part | {"text": ""} if is_text else part}
        if is_text:
            yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    yield "output_item.done", place | {"item": item}
