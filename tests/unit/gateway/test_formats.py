"""Our three formats against the providers' own SDKs, and our endpoint against OpenAI's."""

import base64

import anthropic
import anyio
import openai
import pytest
from google import genai
from google.genai import types

from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message
from readproof.workers.agents.prompt import reply_schema
from testkit.provider import KEY

PNG = b"\x89PNG\xff\xfe\xfb\xff"
ENCODED = base64.b64encode(PNG).decode()
TURNS = (Message("user", ("Hi é",)), Message("assistant", ("Yes?",)), Message("user", ("See", Image("image/png", PNG))))
REPLY_SCHEMA = reply_schema()
CHAT = Chat("Be brief.", TURNS, 77, REPLY_SCHEMA)


def through_openai(url, key=KEY):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
    with openai.OpenAI(base_url=url, api_key=key, _strict_response_validation=True) as client:
        reply = client.chat.completions.create(
            model="mock-1",
            max_completion_tokens=77,
            messages=[
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hi é"},
                {"role": "assistant", "content": "Yes?"},
                {"role": "user", "content": [{"type": "text", "text": "See"}, picture]},
            ],
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": REPLY_SCHEMA, "strict": True},
            },
        )
    return reply.choices[0].message.content, reply.usage.prompt_tokens, reply.usage.completion_tokens


def through_anthropic(url):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    with anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True) as client:
        reply = client.messages.create(
            model="mock-1",
            max_tokens=77,
            system="Be brief.",
            messages=[
                {"role": "user", "content": [{"type": "text", "text": "Hi é"}]},
                {"role": "assistant", "content": [{"type": "text", "text": "Yes?"}]},
                {"role": "user", "content": [{"type": "text", "text": "See"}, picture]},
            ],
            output_config={"format": {"type": "json_schema", "schema": REPLY_SCHEMA}},
        )
    return reply.content[0].text, reply.usage.input_tokens, reply.usage.output_tokens


def through_gemini(url):
    picture = types.Part.from_bytes(data=PNG, mime_type="image/png")
    with genai.Client(api_key=KEY, http_options={"base_url": url}) as client:
        reply = client.models.generate_content(
            model="mock-1",
            contents=[types.UserContent("Hi é"), types.ModelContent("Yes?"), types.UserContent(["See", picture])],
            config=types.GenerateContentConfig(
                system_instruction="Be brief.",
                max_output_tokens=77,
                response_mime_type="application/json",
                response_json_schema=REPLY_SCHEMA,
            ),
        )
    return reply.text, reply.usage_metadata.prompt_token_count, reply.usage_metadata.candidates_token_count


@pytest.mark.parametrize(
    ("kind", "sdk"), [("openai", through_openai), ("anthropic", through_anthropic), ("gemini", through_gemini)]
)
async def test_we_send_what_the_sdk_sends_and_read_what_it_reads(gateway, provider, kind, sdk):
    async with gateway(kind, limit_field="max_completion_tokens") as (gate, account):
        reply = await gate.call(account(), CHAT)
    read = sdk(provider.settings(kind)["base_url"])
    ours, theirs = provider.calls
    if kind == "gemini":
        # The SDK spells this one field as in the protocol buffer. The API takes either spelling.
        blob = theirs.body["contents"][2]["parts"][1]["inlineData"]
        blob["mimeType"] = blob.pop("mime_type", None) or blob["mimeType"]
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for header in ("authorization", "x-goog-api-key", "anthropic-version", "content-type"):
        assert ours.headers.get(header) == theirs.headers.get(header)
    assert read == ("Hello.", theirs.input_tokens, theirs.output_tokens)
    assert (reply.text, reply.usage.input, reply.usage.output) == ("Hello.", ours.input_tokens, ours.output_tokens)


def test_openai_itself_gets_the_newer_limit_and_the_standard_tier():
    at_home, elsewhere = (DIALECTS["openai"]("m", url).body(CHAT) for url in (None, "http://127.0.0.1:1/v1"))
    assert at_home.keys() - elsewhere.keys() == {"max_completion_tokens", "service_tier"}
    assert (elsewhere["max_tokens"], at_home["service_tier"]) == (77, "default")


@pytest.mark.parametrize(
    ("kind", "change", "text", "finish"),
    [
        ("openai", {"choices": [{"message": {"content": None}, "finish_reason": "length"}]}, "", "length"),
        ("openai", {"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}, "", "content_filter"),
        ("openai", {"choices": [{"message": {"content": "a\ud83d"}, "finish_reason": "new"}]}, "a?", "stop"),
        ("anthropic", {"content": [{"type": "thinking", "thinking": "Hm"}], "stop_reason": "max_tokens"}, "", "length"),
        (
            "gemini",
            {"candidates": [{"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "a"}]}}]},
            "a",
            "stop",
        ),
        ("gemini", {"candidates": None, "promptFeedback": {"blockReason": "SAFETY"}}, "", "content_filter"),
    ],
)
async def test_an_unusable_reply_is_still_paid_for(gateway, provider, kind, change, text, finish):
    provider.meddle = lambda call: call.answer.update(change)
    async with gateway(kind) as (gate, account):
        reply = await gate.call(account(), CHAT)
    assert (reply.text, reply.finish, gate.ledger.spent) == (text, finish, provider.bill)


async def test_an_endpoint_without_schemas_is_asked_without(gateway, provider):
    provider.meddle = lambda call: "response_format" in call.body and call.refuse(400, "response_format is unavailable")
    async with gateway() as (gate, account):
        for _ in range(2):
            await gate.call(account(), CHAT)
    assert ["response_format" in call.body for call in provider.calls] == [True, False, False]


async def test_the_official_client_reaches_any_provider_through_our_endpoint(gateway, provider):
    async with gateway("anthropic", max_output_tokens=50) as (gate, account):
        mine = account()
        read = await anyio.to_thread.run_sync(through_openai, gate.url, mine.token)
        await gate.close_account(mine)
        with pytest.raises(openai.AuthenticationError):
            await anyio.to_thread.run_sync(through_openai, gate.url, mine.token)
    (call,) = provider.calls
    assert read == ("Hello.", call.input_tokens, call.output_tokens)
    assert (call.body["max_tokens"], call.body["messages"][2]["content"][1]["source"]["data"]) == (50, ENCODED)
    assert mine.spent == provider.bill


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"n": 2}, 400, r"\$\.n"),
        ({"tools": [{"type": "web_search"}]}, 400, r"\$\.tools"),
        ({"service_tier": "priority"}, 400, "service_tier"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x.png"}}]}]},
            400,
            "data URL",
        ),
        ({}, 402, "cap"),
    ],
)
async def test_our_endpoint_refuses_what_the_cap_could_not_bound(gateway, provider, fields, status, cause):
    async with (
        gateway(max_spend=0) as (gate, account),
        openai.AsyncOpenAI(base_url=gate.url, api_key=account().token) as client,
    ):
        with pytest.raises(openai.APIStatusError, match=cause) as refusal:
            await client.chat.completions.create(
                **{"model": "m", "messages": [{"role": "user", "content": "Hi"}]} | fields
            )
    assert (refusal.value.status_code, provider.calls) == (status, [])


@pytest.mark.parametrize("stream", [False, True])
async def test_tools_and_tuning_pass_through_scrubbed_and_bounded(gateway, provider, stream):
    def call_a_tool(call):
        stand_in = call.body["messages"][0]["content"].removeprefix("Find ")
        made = {"id": "b", "type": "function", "function": {"name": "find", "arguments": f'{{"who": "{stand_in}"}}'}}
        call.answer["choices"][0]["message"] = {"role": "assistant", "content": None, "tool_calls": [made]}

    def asked(name):
        made = {"id": "a", "type": "function", "function": {"name": "find", "arguments": f'{{"who": "{name}"}}'}}
        tool = {"name": "find", "description": f"Such as {name}." + " Long." * 2000, "parameters": {"type": "object"}}
        return {
            "model": "mock-1",
            "messages": [
                {"role": "user", "content": f"Find {name}"},
                {"role": "assistant", "content": None, "tool_calls": [made]},
                {"role": "tool", "content": f"{name} is not here", "tool_call_id": "a"},
            ],
            "tools": [{"type": "function", "function": tool}],
            "tool_choice": {"type": "function", "function": {"name": "find"}},
            "response_format": {"type": "json_object"},
            "stop": [name],
            "top_p": 0.5,
            "max_tokens": 40,
        }

    provider.meddle = call_a_tool
    async with gateway(scrub=True, send_unscrubbed=None) as (gate, account):
        gate.declare_sensitive(mine := account(), ["Odile Okafor"])
        async with openai.AsyncOpenAI(base_url=gate.url, api_key=mine.token) as client:
            if stream:
                async with client.chat.completions.stream(**asked("Odile Okafor") | {"tools": openai.omit}) as events:
                    reply = await events.get_final_completion()
            else:
                reply = await client.chat.completions.create(**asked("Odile Okafor"))
        assert gate.halt is None
    (call,) = provider.calls
    stand_in = call.body["stop"][0]
    assert "Okafor" not in stand_in
    assert call.body == {key: value for key, value in asked(stand_in).items() if not (stream and key == "tools")}
    (choice,) = reply.choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == (
        "tool_calls",
        '{"who": "Odile Okafor"}',
    )


async def test_other_formats_refuse_tools_and_say_what_they_leave_out(gateway, provider):
    hello = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    async with (
        gateway("gemini") as (gate, account),
        openai.AsyncOpenAI(base_url=gate.url, api_key=account().token) as client,
    ):
        await client.chat.completions.create(**hello, seed=1)
        with pytest.raises(openai.BadRequestError, match="only to openai/ models"):
            await client.chat.completions.create(**hello, tools=[{"type": "function", "function": {"name": "f"}}])
        with pytest.raises(openai.NotFoundError, match="serves only POST /v1/chat/completions"):
            await client.responses.create(model="m", input="Hi")
    assert (len(provider.calls), ["`seed` was left out" in note for note in gate.notes]) == (1, [True])
