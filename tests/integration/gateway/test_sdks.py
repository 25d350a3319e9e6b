"""Every dialect against its provider's own SDK, and our endpoint against OpenAI's.

The SDKs take seconds to import, so only the process that runs these tests imports them.
"""

import base64
import json
from functools import partial

import anyio
import pytest

from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message
from readproof.workers.agents.prompt import reply_schema
from testkit.provider import KEY
from tests.support.gateway import PROVIDERS
from tests.support.sdks import CONVERSATIONS, look_up

PNG = b"\x89PNG\xff\xfe\xfb\xff"
ENCODED = base64.b64encode(PNG).decode()
TURNS = (Message("user", ("Hi é",)), Message("assistant", ("Yes?",)), Message("user", ("See", Image("image/png", PNG))))
REPLY_SCHEMA = reply_schema()
CHAT = Chat("Be brief.", TURNS, 77, REPLY_SCHEMA)


@pytest.fixture
def openai():
    import openai

    return openai


def through_openai(url, key=KEY):
    import openai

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
    import anthropic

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
    from google import genai
    from google.genai import types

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


SDKS = {"openai": through_openai, "anthropic": through_anthropic, "gemini": through_gemini}


@pytest.mark.parametrize("kind", DIALECTS)
async def test_we_send_what_the_sdk_sends_and_read_what_it_reads(connect, provider, kind):
    async with connect(kind, limit_field="max_completion_tokens") as (gateway, account):
        reply = await gateway.call(account(), CHAT)
    text, input_tokens, output_tokens = SDKS[kind](provider.settings(kind)["base_url"])
    ours, theirs = provider.calls
    if kind == "gemini":
        # The SDK spells this one field as in the protocol buffer. The API takes either spelling.
        blob = theirs.body["contents"][2]["parts"][1]["inlineData"]
        blob["mimeType"] = blob.pop("mime_type", None) or blob["mimeType"]
    assert ours.path == theirs.path
    assert ours.body == theirs.body | ({"store": False, "service_tier": "default"} if kind == "openai" else {})
    for header in ("authorization", "x-goog-api-key", "anthropic-version", "content-type"):
        assert ours.headers.get(header) == theirs.headers.get(header)
    assert reply.text == text == "Hello."
    assert input_tokens == theirs.input_tokens
    assert output_tokens == theirs.output_tokens
    assert reply.usage.input == ours.input_tokens
    assert reply.usage.output == ours.output_tokens


async def test_the_official_client_reaches_any_provider_through_our_endpoint(connect, provider, openai):
    async with connect("anthropic", served=True, max_output_tokens=50) as (gateway, account):
        mine = account()
        text, input_tokens, output_tokens = await anyio.to_thread.run_sync(through_openai, gateway.url, mine.token)
        await gateway.close_account(mine)
        with pytest.raises(openai.AuthenticationError):
            await anyio.to_thread.run_sync(through_openai, gateway.url, mine.token)
    (call,) = provider.calls
    assert text == "Hello."
    assert input_tokens == call.input_tokens
    assert output_tokens == call.output_tokens
    assert call.body["max_tokens"] == 50
    assert call.body["messages"][2]["content"][1]["source"]["data"] == ENCODED
    assert mine.spent == provider.bill


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"n": 2}, 400, "`n` above 1"),
        ({"tools": [{"type": "web_search"}]}, 400, "`web_search` in `tools`"),
        ({"service_tier": "priority"}, 400, "service_tier"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x.png"}}]}]},
            400,
            "data URL",
        ),
        ({}, 402, "cap"),
    ],
)
async def test_our_endpoint_refuses_what_the_cap_could_not_bound(connect, provider, openai, fields, status, cause):
    async with (
        connect(served=True, max_spend=0) as (gateway, account),
        openai.AsyncOpenAI(base_url=gateway.url, api_key=account().token) as client,
    ):
        with pytest.raises(openai.APIStatusError, match=cause) as refusal:
            await client.chat.completions.create(
                **{"model": "m", "messages": [{"role": "user", "content": "Hi"}]} | fields
            )
    assert refusal.value.status_code == status
    assert provider.calls == []


@pytest.mark.parametrize("stream", [False, True])
async def test_tools_and_tuning_pass_through_scrubbed_and_bounded(connect, provider, openai, stream):
    def call_a_tool(call):
        placeholder = call.body["messages"][0]["content"].removeprefix("Find ")
        made = {"id": "b", "type": "function", "function": {"name": "find", "arguments": f'{{"who": "{placeholder}"}}'}}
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
    async with connect(served=True, scrub=True, send_unscrubbed=None) as (gateway, account):
        gateway.declare_sensitive(mine := account(), ["Odile Okafor"])
        async with openai.AsyncOpenAI(base_url=gateway.url, api_key=mine.token) as client:
            if stream:
                async with client.chat.completions.stream(**asked("Odile Okafor") | {"tools": openai.omit}) as events:
                    reply = await events.get_final_completion()
            else:
                reply = await client.chat.completions.create(**asked("Odile Okafor"))
        assert gateway.halt is None
    (call,) = provider.calls
    placeholder = call.body["stop"][0]
    assert "Okafor" not in placeholder
    expected = asked(placeholder) | {"service_tier": "default"}
    if stream:
        del expected["tools"]
        expected |= {"stream": True, "stream_options": {"include_usage": True}}
    assert call.body == expected
    (choice,) = reply.choices
    assert choice.message.tool_calls[0].function.arguments == '{"who": "Odile Okafor"}'


async def test_other_dialects_refuse_tools_and_say_what_they_leave_out(connect, provider, openai):
    hello = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    async with (
        connect("gemini", served=True) as (gateway, account),
        openai.AsyncOpenAI(base_url=gateway.url, api_key=account().token) as client,
    ):
        await client.chat.completions.create(**hello, seed=1)
        with pytest.raises(openai.BadRequestError, match="only to openai/ models"):
            await client.chat.completions.create(**hello, tools=[{"type": "function", "function": {"name": "f"}}])
        with pytest.raises(openai.NotFoundError, match="it serves POST /v1/chat/completions"):
            await client.embeddings.create(model="m", input="Hi")
    assert len(provider.calls) == 1
    note = next(iter(gateway.notes))
    assert "`seed` was left out" in note


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", CONVERSATIONS)
async def test_an_sdks_conversation_with_tools_and_thinking_is_the_same_through_the_gateway(
    connect, provider, dialect, stream
):
    provider.decide = look_up
    converse = partial(anyio.to_thread.run_sync, CONVERSATIONS[dialect])
    async with connect(PROVIDERS[dialect], served=True, limit_field="max_completion_tokens") as (gateway, account):
        mine = account()
        heard = await converse(gateway.url.removesuffix("/v1"), mine.token, "Odile", stream)
    assert mine.spent == provider.bill
    assert heard == await converse(provider.root, KEY, "Odile", stream)
    ours, theirs = provider.calls[0], provider.calls[2]
    assert ours.path == theirs.path
    assert {name: value for name, value in ours.body.items() if name != "service_tier"} == theirs.body
    first, second = mine.transcript.take()
    assert [(message.role, message.text) for message in first.prompt] == [("user", "Find Odile")]
    assert first.reply == "Looking for Odile"
    assert [(call.name, json.loads(call.arguments)) for call in first.tool_calls] == [("find", {"who": "Odile"})]
    assert [message.role for message in second.prompt] == ["tool"]
    assert first.cost_usd + second.cost_usd == pytest.approx(float(mine.spent))


@pytest.mark.parametrize("stream", [False, True])
async def test_each_sdk_reads_a_translated_reply(connect, provider, stream):
    def through_each(origin, key):
        import anthropic
        import openai
        from google import genai

        strict = {"api_key": key, "_strict_response_validation": True}
        with openai.OpenAI(base_url=f"{origin}/v1", **strict) as client:
            if stream:
                with client.responses.stream(model="m", input="Hi") as events:
                    yield events.get_final_response().output_text
            else:
                yield client.responses.create(model="m", input="Hi").output_text
        with anthropic.Anthropic(base_url=origin, **strict) as client:
            asked = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
            if stream:
                with client.messages.stream(**asked) as events:
                    yield events.get_final_text()
            else:
                yield client.messages.create(**asked).content[0].text
        with genai.Client(api_key=key, http_options={"base_url": origin}) as client:
            ask = client.models.generate_content_stream if stream else client.models.generate_content
            reply = ask(model="m", contents="Hi")
            yield "".join(chunk.text for chunk in reply) if stream else reply.text

    for kind in ("anthropic", "gemini"):
        async with connect(kind, served=True) as (gateway, account):
            replies = through_each(gateway.url.removesuffix("/v1"), account().token)
            assert await anyio.to_thread.run_sync(list, replies) == ["Hello."] * 3
