"""The mock provider against the official SDKs: they read what it sends, and it refuses what they would never send."""

import json
from decimal import Decimal

import httpx
import pytest

from testkit.provider import KEY, Reply, ToolUse
from tests.support.sdks import CONVERSATIONS, look_up

HI = [{"role": "user", "content": "Hi"}]
PLAIN = {
    "chat": ("/v1/chat/completions", {"model": "m", "messages": HI}),
    "responses": ("/v1/responses", {"model": "m", "input": HI}),
    "messages": ("/v1/messages", {"model": "m", "max_tokens": 99, "messages": HI}),
    "gemini": ("/v1beta/models/m:generateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}),
}


@pytest.fixture(autouse=True)
def typed(provider):
    provider.typed, provider.brain = True, str


@pytest.fixture(scope="module")
def client():
    headers = {"Authorization": f"Bearer {KEY}", "x-goog-api-key": KEY, "anthropic-version": "2026-10-21"}
    with httpx.Client(headers=headers, trust_env=False) as client:
        yield client


@pytest.fixture
def post(provider, client):
    return lambda dialect, **fields: client.post(provider.root + PLAIN[dialect][0], json=PLAIN[dialect][1] | fields)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("dialect", CONVERSATIONS)
def test_an_sdk_holds_a_conversation_with_thinking_and_a_tool(provider, dialect, stream):
    provider.decide = look_up
    heard = CONVERSATIONS[dialect](provider.root, KEY, "Zoë Okafor", stream)
    assert heard.arguments == {"who": "Zoë Okafor"}
    assert heard.text == "I heard: Zoë Okafor is in room 4."
    assert heard.output_tokens == provider.calls[1].output_tokens
    assert [(call.request.dialect, call.request.streamed) for call in provider.calls] == [(dialect, stream)] * 2


@pytest.mark.parametrize(
    ("dialect", "old", "new", "reason"),
    [
        ("chat", '"tool_call_id": "call', '"tool_call_id": "other', "must answer"),
        ("chat", '"role": "user"', '"role": "user", "colour": 1', "messages[0].colour: unknown"),
        ("responses", "+//+", "AAAA", "could not be verified"),
        ("responses", '"summary"', '"summery"', "summary: missing"),
        ("messages", "Who is", "Who was", "Invalid `signature`"),
        ("messages", '"max_tokens"', '"temperature": 0, "max_tokens"', "Unknown parameter: ['temperature']"),
        ("gemini", "thoughtSignature", "partMetadata", "missing a thought_signature"),
        ("gemini", '"maxOutputTokens"', '"maxTokens"', "maxTokens"),
    ],
)
def test_a_second_turn_that_was_tampered_with_is_refused(provider, client, dialect, old, new, reason):
    provider.decide = look_up
    CONVERSATIONS[dialect](provider.root, KEY, "Ada", False)
    bill, last = provider.bill, provider.calls[-1]
    answer = client.post(provider.root + last.path, content=json.dumps(last.body).replace(old, new))
    assert answer.status_code == 400
    assert reason in answer.json()["error"]["message"]
    assert provider.bill == bill


@pytest.mark.parametrize("fault", ["cut", "fails"])
@pytest.mark.parametrize("dialect", CONVERSATIONS)
def test_a_stream_that_stops_half_way_fails_in_the_sdk_and_is_billed_whole(provider, dialect, fault):
    provider.decide, provider.meddle = look_up, lambda call: setattr(call, fault, True)
    with pytest.raises(Exception, match=r"(?i)incomplete chunked|connection|overloaded|failed|response\.completed"):
        CONVERSATIONS[dialect](provider.root, KEY, "Ada", True)
    (call,) = provider.calls
    assert provider.bill == Decimal(3 * call.input_tokens + 15 * call.output_tokens) / 10**6


def test_the_known_fields_are_those_of_the_sdks(provider, post):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    for dialect, params in (
        ("chat", CompletionCreateParamsStreaming),
        ("responses", ResponseCreateParamsStreaming),
        ("messages", MessageCreateParamsStreaming),
    ):
        assert post(dialect).is_success
        in_headers = {"user_profile_id", "workspace_id"}
        assert provider.calls[-1].request.fields - {"client_metadata"} == params.__annotations__.keys() - in_headers


def test_messages_are_cached_only_up_to_a_mark(provider, post):
    provider.cache_from = 1024
    long = {"type": "text", "text": "Rule. " * 1000}
    marked = [long | {"cache_control": {"type": "ephemeral"}}]
    plain, _, written, read = (
        post("messages", system=system).json()["usage"] for system in [[long]] * 2 + [marked] * 2
    )
    assert plain["cache_creation_input_tokens"] == written["cache_read_input_tokens"] == 0
    assert read["cache_read_input_tokens"] == written["cache_creation_input_tokens"] > 1024
    assert provider.calls[2].cost > provider.calls[1].cost > 5 * provider.calls[3].cost


def test_chat_is_cached_only_where_an_earlier_request_ended(provider, post):
    provider.cache_from = 1024
    rules = {"role": "system", "content": "Rule. " * 1000}
    for messages in ([rules, *HI], [rules, {"role": "user", "content": "Bye"}], [rules, *HI, *HI]):
        post("chat", messages=messages)
    assert [call.cache_read > 0 for call in provider.calls] == [False, False, True]


def test_an_account_can_default_to_a_tier_that_costs_double(provider, post):
    provider.default_tier = "priority"
    assert post("responses", service_tier="auto").json()["service_tier"] == "priority"
    assert post("responses", service_tier="default").json()["service_tier"] == "default"
    assert provider.calls[0].cost > provider.calls[1].cost * Decimal("1.8")


def test_a_stored_response_is_billed_again_as_input(provider, post):
    first = post("responses", input="Rule. " * 1000).json()
    assert post("responses", previous_response_id=first["id"]).json()["usage"]["input_tokens"] > 1500
    unstored = post("responses", store=False).json()
    assert post("responses", previous_response_id=unstored["id"]).status_code == 400


def test_reasoning_can_use_the_whole_output_limit(provider, post):
    provider.reasoning_tokens, provider.brain = 600, lambda prompt: Reply("Yes.", [ToolUse("find", {})])
    answer = post("chat", max_completion_tokens=512).json()
    assert answer["choices"] == [
        {"index": 0, "finish_reason": "length", "message": {"role": "assistant", "content": None}}
    ]
    assert answer["usage"]["completion_tokens"] == 512


def test_counting_tokens_is_free(provider):
    import anthropic

    with anthropic.Anthropic(base_url=provider.root, api_key=KEY, _strict_response_validation=True) as client:
        assert client.messages.count_tokens(model="m", messages=HI).input_tokens > 0
    assert provider.bill == 0
