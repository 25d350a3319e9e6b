"""What a provider is sent of an agent's request, in each dialect, and what is refused."""

import base64
import gzip
import json
import struct
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readproof.journal.ledger import Payer, Price
from readproof.orchestrator import InputError
from readproof.orchestrator.gateway.account import Account
from readproof.orchestrator.gateway.budget.model import Model, dialect_for
from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.gateway.dialects.base import Request
from readproof.orchestrator.gateway.dialects.documents import dig
from readproof.orchestrator.gateway.dialects.responses import Responses
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, Redactor
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber
from readproof.orchestrator.gateway.request import prepare
from tests.support.gateway import PROVIDERS, Agent, request

SPOKEN = {name: Responses if name == "responses" else DIALECTS[provider] for name, provider in PROVIDERS.items()}
MARKED = {"type": "text", "text": "Stable.", "prompt_cache_breakpoint": {"mode": "explicit"}}


def prepared(dialect, body, name=None, effort=None, notes=None):
    name = name or f"{PROVIDERS[dialect]}/m"
    model = Model(name, dialect_for(name, None, None), Price(*map(Decimal, (3, 15, 1))), 100_000, 2_000, effort)
    redactor = Redactor(PrivacyPolicy(PlaceholderScrubber, "synthetic"))
    redactor.declare(["Odile"])
    account = Account(Payer("test"), model, redactor)
    return prepare(account, Request(SPOKEN[dialect], body), Counter() if notes is None else notes)


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("chat", {"logprobs": False, "modalities": ["text"], "n": 1, "store": False, "safety_identifier": "a"}),
        ("chat", {"messages": [{"role": "user", "content": "Hi"}, {"role": "system", "content": "Late."}]}),
        ("chat", {"messages": user(MARKED, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}})}),
        ("responses", {"tools": [{"type": "computer"}, {"type": "namespace", "tools": [{"type": "custom"}]}]}),
        ("responses", {"tools": [{"type": "tool_search", "execution": "client"}], "background": False}),
        ("responses", {"multi_agent": {"enabled": False}, "prompt_cache_options": {"ttl": "12h"}}),
        ("messages", {"tools": [{"type": "computer_toolset_20260801"}], "cache_control": {"type": "ephemeral"}}),
        ("messages", {"tools": [{"name": "f", "input_examples": [{"source": {"type": "url"}}]}]}),
        ("messages", {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}),
        ("gemini", {"tools": [{"computerUse": {}}], "safetySettings": [{"threshold": "OFF"}]}),
    ],
    ids=str,
)
def test_harmless_fields_are_sent_as_given(dialect, fields):
    fields |= {"added": {"next_year": [1, None, "x"]}}
    sent = prepared(dialect, request(dialect, **fields)[1]).request.body
    assert {name: sent[name] for name in fields} == fields
    assert sent.get("model") == (None if dialect == "gemini" else "m")


@pytest.mark.parametrize(
    ("dialect", "fields", "name"),
    [
        ("chat", {"web_search_options": {}}, "web_search_options"),
        ("chat", {"models": ["dearer"]}, "models"),
        ("chat", {"modalities": ["text", "audio"]}, "modalities"),
        ("chat", {"messages": user({"type": "file", "file": {"file_id": "f"}})}, "`file`"),
        ("chat", {"max_tokens": 0}, "output limit"),
        ("chat", {"messages": user({"type": "document_url", "document_url": "x"})}, "document_url"),
        ("chat", {"messages": user({"image_url": {"url": "x"}})}, "image_url"),
        ("responses", {"multi_agent": {"enabled": True}}, "multi_agent"),
        ("responses", {"input": [{"type": "compaction_trigger"}]}, "compaction_trigger"),
        ("responses", {"input": user({"type": "input_video_reference"})}, "input_video_reference"),
        ("responses", {"conversation": "c"}, "conversation"),
        ("responses", {"previous_response_id": "another rollout's"}, "previous_response_id"),
        ("responses", {"input": [{"id": "msg_1"}]}, "item_reference"),
        ("responses", {"background": True}, "background"),
        ("responses", {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ("responses", {"tools": [{"type": "web_search"}]}, "web_search"),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "mcp"),
        ("responses", {"input": user({"type": "input_image", "file_id": "f"})}, "file_id"),
        ("messages", {"tools": [{"type": "web_search_20260318", "name": "web_search"}]}, "web_search_20260318"),
        ("messages", {"speed": "fast"}, "speed"),
        ("messages", {"container": "c"}, "container"),
        ("messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "compact_20260112"),
        ("messages", {"messages": user({"type": "image", "source": {"type": "url", "url": "x"}})}, "`url`"),
        ("gemini", {"cached_content": "c"}, "cachedContent"),
        ("gemini", {"tools": {"google_search": {}}}, "googleSearch"),
        ("gemini", {"generation_config": {"candidate_count": 2}}, "candidateCount"),
        ("gemini", {"serviceTier": "priority"}, "serviceTier"),
        ("gemini", {"serviceTier": 3}, "serviceTier"),
        ("gemini", {"contents": [{"parts": [{"file_data": {"file_uri": "x"}}]}]}, "fileData"),
        ("gemini", {"contents": [{"parts": [{"inlineData": {"mimeType": "video/mp4"}}]}]}, "video/mp4"),
    ],
    ids=str,
)
def test_what_hides_its_cost_is_refused_by_name(dialect, fields, name):
    with pytest.raises(InputError, match=f"the gateway refuses .*{name}"):
        prepared(dialect, request(dialect, **fields)[1])


def test_the_search_that_codex_offers_by_default_is_left_out_with_a_warning():
    notes, tools = Counter(), [{"type": "function", "name": "f"}, {"type": "web_search", "external_web_access": False}]
    assert prepared("responses", {"input": "Hi", "tools": tools}, notes=notes).request.body["tools"] == tools[:1]
    assert "`web_search`" in next(iter(notes))


@pytest.mark.parametrize(
    ("dialect", "name", "effort", "path", "value"),
    [
        ("chat", None, "low", ["reasoning_effort"], "low"),
        ("responses", None, "low", ["reasoning", "effort"], "low"),
        ("messages", None, "low", ["output_config", "effort"], "low"),
        ("messages", None, "none", ["thinking", "type"], "disabled"),
        ("gemini", None, "low", ["generationConfig", "thinkingConfig", "thinkingLevel"], "LOW"),
        ("chat", "gemini/gemini-2.5-flash", "low", ["generationConfig", "thinkingConfig", "thinkingBudget"], 1024),
    ],
)
def test_the_runs_reasoning_effort_is_sent_in_each_dialects_field(dialect, name, effort, path, value):
    assert dig(prepared(dialect, request(dialect)[1], name, effort).request.body, *path) == value


@pytest.mark.parametrize(("dialect", "asked", "sent"), [("messages", 0, 1), ("chat", -1, 2_000)])
def test_a_limit_with_a_meaning_of_its_own_goes_as_a_plain_number(dialect, asked, sent):
    outbound = prepared(dialect, request(dialect, max_tokens=asked)[1])
    assert outbound.dialect.output_limit(outbound.request.body) == outbound.worst.output == sent


def test_an_agents_own_limit_is_lowered_only_with_a_warning_and_its_thinking_budget_with_it():
    notes, thinking = Counter(), {"type": "enabled", "budget_tokens": 4_000}
    assert prepared("messages", request("messages", max_tokens=1_999)[1], notes=notes).worst.output == 1_999
    assert not notes
    sent = prepared("messages", request("messages", max_tokens=8_000, thinking=thinking)[1], notes=notes).request.body
    assert 1_024 <= sent["thinking"]["budget_tokens"] < sent["max_tokens"] == 2_000
    assert "--max-output-tokens" in next(iter(notes))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("openai/gpt-5.6", [MARKED]),
        ("openai/gpt-5.4-mini", "Stable."),
        ("anthropic/m", [{"type": "text", "text": "Stable.", "cache_control": {"type": "ephemeral"}}]),
    ],
)
def test_a_cache_mark_goes_in_the_form_that_the_model_takes(name, content):
    outbound = prepared("chat", {"messages": user(MARKED)}, name)
    assert outbound.request.body["messages"] == [{"role": "user", "content": content}]
    assert outbound.worst.cache_write == outbound.worst.input


@pytest.mark.parametrize(("name", "tokens"), [("openai/gpt-5.5", 4_300), ("openai/gpt-4o-mini", 50_000)])
def test_a_screenshot_is_bounded_by_its_pixels_where_the_models_formula_is_known(name, tokens):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1280, 720) + bytes(90_000)
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}
    assert prepared("responses", {"input": user(picture)}, name).worst.input == 2_000 + tokens


_NAMES = (
    "messages input contents content parts tools type role text data url image_url source reasoning thinking id "
    "generationConfig response_format json_schema schema properties required output_config format system arguments "
    "tool_calls function functionResponse inlineData max_tokens stream_options metadata responseSchema"
).split()
_ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "object", "image", "json_schema", "user"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_NAMES), inner, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(st.sampled_from(_NAMES), _ANY, max_size=3), st.sampled_from(list(DIALECTS)))
def test_json_of_any_shape_is_carried_or_refused_and_never_crashes(fields, provider):
    for name, spoken in SPOKEN.items():
        dialect = spoken("m")
        with suppress(InputError):
            assert prepared(name, request(name)[1] | fields, f"{provider}/m", "low").worst.input >= 2_000
        for read in (dialect.messages, dialect.pieces, dialect.events):
            list(read(fields))
        assert dialect.usage(dialect.assembled([fields, fields])).output >= 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", DIALECTS)
@pytest.mark.parametrize("dialect", PROVIDERS)
async def test_plain_chat_in_any_dialect_reaches_any_provider(connect, provider, dialect, kind, stream):
    provider.brain = lambda prompt: f"{prompt}!"
    async with connect(kind) as (gateway, account):
        agent = Agent(gateway, account)
        response = await agent.ask(dialect, "Echo", stream=stream)
    assert response.is_success
    assert response.headers["content-type"].startswith("text/event-stream" if stream else "application/json")
    assert [call.reply for call in agent.meter.take_calls()] == ["Echo!"]
    assert gateway.ledger.spent == provider.bill


async def test_what_an_earlier_reply_stands_for_is_reserved(connect, provider):
    async with connect() as (gateway, account):
        agent = Agent(gateway, account)
        first = (await agent.ask("responses", "word " * 40_000, max_output_tokens=20)).json()
        assert (await agent.ask("responses", previous_response_id=first["id"], max_output_tokens=20)).is_success
    assert provider.calls[1].input_tokens > 50_000
    assert gateway.halt is None
    assert gateway.ledger.spent == provider.bill


async def test_a_reply_in_the_priority_tier_is_charged_as_one(connect, provider):
    provider.meddle = lambda call: call.answer.update(service_tier="priority")
    async with connect() as (gateway, account):
        await Agent(gateway, account).ask("responses")
    assert gateway.ledger.spent == 2 * provider.bill


async def test_an_older_clients_headers_and_compressed_body_are_understood(connect, provider):
    async with connect("anthropic") as (gateway, account):
        agent, (path, body) = Agent(gateway, account), request("messages")
        del agent.http.headers["authorization"]
        headers = {"anthropic-version": "2023-06-01", "anthropic-beta": "computer-use-2025-11-24"}
        others = {"x-api-key": agent.account.token, "content-encoding": "gzip", "cookie": "a"}
        response = await agent.http.post(
            path, content=gzip.compress(json.dumps(body).encode()), headers=headers | others
        )
    assert response.is_success
    assert provider.calls[0].headers.items() >= headers.items()
    assert "cookie" not in provider.calls[0].headers
    assert agent.account.token not in str(provider.calls[0].headers)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"\xff", b'{"a":' * 200 + b"1" + b"}" * 200, b"[" * 100_000], ids=range(5)
)
async def test_a_body_that_is_no_request_is_refused_in_the_dialects_own_shape(connect, body):
    async with connect() as (gateway, account):
        http = Agent(gateway, account).http
        errors = {name: (await http.post(request(name)[0], content=body)).json()["error"] for name in PROVIDERS}
    assert all("cannot read the request" in error["message"] for error in errors.values())
    assert errors["gemini"]["status"] == "INVALID_ARGUMENT"
    assert errors["messages"]["type"] == errors["chat"]["type"] == "invalid_request_error"


@pytest.mark.parametrize(("kind", "asked"), [("anthropic", 1), ("openai", 0)])
async def test_tokens_are_counted_for_free_by_the_provider_or_else_by_us(connect, provider, kind, asked):
    async with connect(kind, scrub=True, max_spend=0) as (gateway, account):
        agent = Agent(gateway, account)
        agent.meter.declare_sensitive(["Odile"])
        body = {"model": "theirs", "messages": [{"role": "user", "content": "Odile. " + "one two " * 500}]}
        counted = await agent.http.post("/v1/messages/count_tokens", json=body)
    assert 1_000 <= counted.json()["input_tokens"] <= 1_100
    assert ["Odile" in str(call.body) for call in provider.calls] == [False] * asked


async def test_looking_around_is_answered_and_stops_nothing(connect):
    async with connect() as (gateway, account):
        agent = Agent(gateway, account)
        assert [model["id"] for model in (await agent.http.get("/v1/models")).json()["data"]] == ["mock-1"]
        assert (await agent.http.get("/v1/responses", headers={"upgrade": "websocket"})).status_code == 426
        assert (await agent.http.post("/api/hello")).status_code == 404
        assert (await agent.end()).cause == "agent_crash"
        assert (await agent.ask("chat")).status_code == 401
    assert gateway.halt is None


async def test_a_thread_is_declined_in_the_words_that_make_anthropics_sdk_send_its_whole_history(connect):
    async with connect("anthropic") as (gateway, account):
        agent = Agent(gateway, account)
        declined = await agent.ask("messages", thread={"type": "create"})
        await agent.ask("messages")
    assert declined.json()["error"]["details"] == {
        "error_code": "thread_unsupported_request",
        "unsupported": ["thread"],
    }
    assert [call.prompt[0].text for call in agent.meter.take_calls()] == ["Hi"]
    assert not gateway.notes
