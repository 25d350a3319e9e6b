"""What every dialect must do. A new one adds its samples here, and its format to the mock provider."""

import json

import pytest

from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.gateway.dialects.base import Request
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message, Usage
from readproof.workers.agents.prompt import reply_schema
from testkit.provider import KEY
from tests.support.gateway import HELLO

PICTURE = Image("image/png", b"abcdef")
TURNS = (Message("user", ("Hi é",)), Message("assistant", ("Yes?",)), Message("user", ("See", PICTURE)))
CHAT = Chat("Be brief.", TURNS, 77, reply_schema())

# For each dialect: where its usage is, the name of its input count, and more of that usage with its cost in millionths.
USAGE = {
    "openai": (
        "usage",
        "prompt_tokens",
        [
            (
                {"completion_tokens": 50, "total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}},
                1050,
            ),
            (
                {"completion_tokens": 10, "total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}},
                1050,
            ),
            ({"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 40}}, 1050),
            ({"completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 40}}, 960),
        ],
    ),
    "anthropic": (
        "usage",
        "input_tokens",
        [
            ({"output_tokens": 50, "output_tokens_details": {"thinking_tokens": 40}}, 1050),
            ({"output_tokens": 50, "cache_read_input_tokens": 100, "inference_geo": "us"}, 1265),
        ],
    ),
    "gemini": (
        "usageMetadata",
        "promptTokenCount",
        [
            ({"candidatesTokenCount": 10, "thoughtsTokenCount": 40, "totalTokenCount": 150}, 1050),
            ({"candidatesTokenCount": 50, "cachedContentTokenCount": 100}, 850),
        ],
    ),
}
# For each dialect: changes to an answer, with the text and the finish reason that are read from it.
ODD_REPLIES = {
    "openai": [
        ({"choices": [{"message": {"content": None}, "finish_reason": "length"}]}, "", "length"),
        ({"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}, "", "content_filter"),
        ({"choices": [{"message": {"content": "a\ud83d"}, "finish_reason": "new"}]}, "a?", "stop"),
    ],
    "anthropic": [
        ({"content": [{"type": "thinking", "thinking": "Hm"}], "stop_reason": "max_tokens"}, "", "length"),
        ({"content": [], "stop_reason": "refusal"}, "", "content_filter"),
    ],
    "gemini": [
        ({"candidates": [{"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "a"}]}}]}, "a", "stop"),
        ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "", "length"),
        ({"candidates": None, "promptFeedback": {"blockReason": "SAFETY"}}, "", "content_filter"),
    ],
}


def sent(dialect, limit=77):
    return dialect.pinned(Request(type(dialect), dialect.body(CHAT)), limit, None)


@pytest.fixture(params=DIALECTS)
def kind(request):
    return request.param


async def test_a_call_costs_what_the_provider_billed_and_its_key_is_not_stored(connect, provider, tmp_path, kind):
    async with connect(kind) as (gateway, account):
        reply = await gateway.call(mine := account(), CHAT)
    (call,) = provider.calls
    assert reply.text == "Hello."
    assert reply.finish == "stop"
    assert (reply.usage.input, reply.usage.output) == (call.input_tokens, call.output_tokens)
    assert mine.spent == gateway.ledger.spent == provider.bill
    assert KEY not in call.path + json.dumps(call.body)
    assert not [path for path in tmp_path.iterdir() if KEY in path.read_text()]


@pytest.mark.parametrize(
    "part", ["Be brief.", "Hi é", "Yes?", "See", "YWJjZGVm", ": 77", json.dumps(CHAT.schema)], ids=range(7)
)
def test_a_request_holds_every_text_the_image_the_output_limit_and_the_schema(kind, part):
    assert part in json.dumps(sent(DIALECTS[kind]("m")), ensure_ascii=False)


def test_a_server_that_wants_no_key_is_sent_no_empty_one(kind):
    dialect = DIALECTS[kind]("m", "http://127.0.0.1:1/")
    assert dialect.url(Request(type(dialect), {})).startswith("http://127.0.0.1:1/")
    assert dialect.headers("", {}) == {name: v for name, v in dialect.headers(KEY, {}).items() if KEY not in v}


@pytest.mark.parametrize(
    "answer", [None, "x", [], {}, {"error": "x"}, {"error": {"details": 1}, "usage": [1]}], ids=str
)
def test_an_answer_of_another_shape_is_no_reply_and_no_crash(kind, answer):
    dialect = DIALECTS[kind]("m")
    assert dialect.reply(answer) is None
    assert dialect.usage(answer) == Usage()
    assert not dialect.out_of_money(429, answer)
    assert dialect.delay(answer) is None


@pytest.mark.parametrize(("kind", "usage", "micro_usd"), [(k, *sample) for k in DIALECTS for sample in USAGE[k][2]])
async def test_reasoning_and_cached_tokens_are_billed_once(connect, provider, kind, usage, micro_usd):
    field, input_name, _ = USAGE[kind]
    provider.meddle = lambda call: call.answer.update({field: usage | {input_name: 100}})
    async with connect(kind, price="3,15,1") as (gateway, account):
        await gateway.call(account(), HELLO)
    assert gateway.ledger.spent * 10**6 == micro_usd


async def test_an_answer_without_usage_is_charged_its_whole_reservation(connect, provider, kind):
    provider.meddle = lambda call: call.answer.pop(USAGE[kind][0])
    async with connect(kind) as (gateway, account):
        await gateway.call(mine := account(), HELLO)
    assert provider.bill < gateway.ledger.spent == mine.model.max_cost(2_000, 100)


@pytest.mark.parametrize(("kind", "change", "text", "finish"), [(k, *odd) for k in DIALECTS for odd in ODD_REPLIES[k]])
async def test_an_unusable_reply_is_still_paid_for(connect, provider, kind, change, text, finish):
    provider.meddle = lambda call: call.answer.update(change)
    async with connect(kind) as (gateway, account):
        reply = await gateway.call(account(), CHAT)
    assert reply.text == text
    assert reply.finish == finish
    assert gateway.ledger.spent == provider.bill


@pytest.mark.parametrize(
    ("model", "url", "field"),
    [
        ("m", None, "max_completion_tokens"),
        ("m", "https://eu.api.openai.com/v1", "max_completion_tokens"),
        ("gpt-5.4-mini", "http://127.0.0.1:1/v1", "max_completion_tokens"),
        ("m", "http://127.0.0.1:1/v1", "max_tokens"),
    ],
)
def test_every_host_gets_the_standard_tier_and_the_limit_by_the_name_that_it_reads(model, url, field):
    body = sent(DIALECTS["openai"](model, url))
    assert {name: value for name, value in body.items() if name.startswith("max_")} == {field: 77}
    assert body["service_tier"] == "default"
