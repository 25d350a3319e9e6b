"""What the gateway does when a provider fails: it retries, waits or stops."""

import socket

import anyio
import msgspec
import pytest

from readproof.orchestrator import PlatformError
from readproof.workers.agents.prompt import reply_schema
from testkit.provider import KEY
from tests.support.gateway import BOUND, HELLO, PROVIDERS, Agent, Clock, storm, until


async def test_a_body_that_drips_for_ever_meets_a_deadline(connect, provider, monkeypatch):
    provider.meddle = lambda call: setattr(call, "drip", True)
    clock = Clock(monkeypatch)
    async with connect(call_timeout=300) as (gateway, account), anyio.create_task_group() as tasks:
        tasks.start_soon(storm, gateway, account)
        for sent in (1, 2):
            await until(lambda sent=sent: len(provider.calls) == sent and provider.calls[-1].dripped)
            await clock.skip(300)
    assert len(provider.calls) == 2
    assert gateway.ledger.spent == 2 * BOUND
    assert "no whole answer in 300 seconds" in str(gateway.halt)


@pytest.mark.parametrize(
    ("kind", "status", "error", "cause"),
    [
        ("openai", 429, {"type": "insufficient_quota"}, "credit or quota"),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}, "credit or quota"),
        ("anthropic", 402, {}, "credit or quota"),
        ("openai", 403, {"metadata": {"limit_source": "openrouter_key_limit"}}, "credit or quota"),
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "credit or quota"),
        ("gemini", 429, {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "1s"}]}, "quota"),
        ("gemini", 400, {"details": [{"reason": "API_KEY_INVALID"}]}, "GEMINI_API_KEY was refused"),
        ("openai", 401, {"message": f"Wrong key {KEY}"}, "Wrong key [key]"),
        ("openai", 404, {"message": "no such model"}, "'mock-1' or its address is not known"),
    ],
)
async def test_what_waiting_cannot_fix_stops_everything_at_once(connect, provider, kind, status, error, cause):
    provider.meddle = lambda call: call.number > 1 and call.refuse(status, error)
    async with connect(kind, max_calls=1) as (gateway, account):
        await storm(gateway, account)
    assert len(provider.calls) == 2
    assert gateway.ledger.spent == provider.bill
    assert cause in str(gateway.halt)


async def test_an_unreachable_endpoint_costs_nothing(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with connect(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}") as (gateway, account):
            await storm(gateway, account)
    assert gateway.ledger.spent == 0
    assert str(gateway.halt).startswith("cannot reach")


@pytest.mark.parametrize(
    ("kind", "error", "headers"),
    [
        ("openai", {}, {"retry_after_ms": "100500", "retry_after": "0"}),
        ("anthropic", {}, {"retry_after": "100.5"}),
        ("gemini", {"details": [{"retryDelay": "100.5s"}]}, {}),
    ],
)
async def test_the_providers_delay_is_honoured(connect, provider, monkeypatch, kind, error, headers):
    provider.meddle = lambda call: call.number == 1 and call.refuse(429, error, **headers)
    clock = Clock(monkeypatch)

    async def call():
        assert (await gateway.call(account(), HELLO)).text == "Hello."

    async with connect(kind) as (gateway, account), anyio.create_task_group() as tasks:
        tasks.start_soon(call)
        await until(lambda: provider.calls and not gateway.ledger.reserved)
        # Longer than any backoff of our own.
        await clock.skip(40)
        assert gateway.ledger.reserved == 0
        assert len(provider.calls) == 1
        await clock.skip(61)
        await until(lambda: len(provider.calls) == 2)
    assert gateway.ledger.spent == provider.bill


@pytest.mark.parametrize(("status", "attempts", "each"), [(429, 6, 0), (503, 6, BOUND), (408, 6, BOUND), (400, 1, 0)])
async def test_retries_are_bounded_and_an_ambiguous_failure_is_charged(connect, provider, status, attempts, each):
    provider.meddle = lambda call: call.refuse(status, {"message": "no"})
    async with connect() as (gateway, account):
        with pytest.raises(PlatformError, match=f"answered {status}: no"):
            await gateway.call(account(), HELLO)
    assert len(provider.calls) == attempts
    assert gateway.ledger.spent == attempts * each


async def test_a_refused_schema_is_left_out_of_that_request_alone(connect, provider):
    provider.meddle = lambda call: call.number == 1 and call.refuse(400, "Invalid schema for response_format")
    async with connect() as (gateway, account):
        for _ in range(2):
            await gateway.call(account(), msgspec.structs.replace(HELLO, schema=reply_schema()))
    assert ["response_format" in call.body for call in provider.calls] == [True, False, True]


@pytest.mark.parametrize("dialect", PROVIDERS)
async def test_an_error_inside_a_200_is_the_providers_failure_and_is_tried_again(connect, provider, dialect):
    provider.meddle = lambda call: setattr(call, "fails", call.number == 1)
    async with connect(PROVIDERS[dialect]) as (gateway, account):
        assert "Hello." in (await Agent(gateway, account).ask(dialect)).text
    assert len(provider.calls) == 2
    assert gateway.ledger.spent >= provider.bill


async def test_openrouters_passing_limit_is_waited_out(connect, provider):
    provider.meddle = lambda call: call.number == 1 and call.refuse(402, {"code": 402}, retry_after="0")
    async with connect() as (gateway, account):
        assert (await gateway.call(account(), HELLO)).text == "Hello."


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (403, {"message": "Refused", "metadata": {"reasons": ["violence"], "flagged_input": "Hi"}}, "platform"),
        (400, {"message": "Too long", "code": "context_length_exceeded"}, "agent_crash"),
    ],
)
async def test_a_flagged_or_overlong_input_fails_only_its_rollout(connect, provider, status, error, cause):
    provider.meddle = lambda call: call.refuse(status, error)
    async with connect() as (gateway, account):
        for _ in range(4):
            agent = Agent(gateway, account)
            assert (await agent.ask("chat")).status_code == status
            assert (await agent.end()).cause == cause
    assert gateway.halt is None
    assert len(provider.calls) == 4


async def test_a_server_that_rejects_an_optional_field_is_not_sent_it_again(connect, provider):
    provider.meddle = lambda call: "service_tier" in call.body and call.refuse(422, "Unknown field service_tier")
    async with connect() as (gateway, account):
        for _ in range(2):
            await gateway.call(account(), HELLO)
    assert ["service_tier" in call.body for call in provider.calls] == [True, False, False]


async def test_a_model_that_takes_chat_tools_only_without_reasoning_is_asked_without(connect, provider):
    async with connect(model="openai/gpt-5.6") as (gateway, account):
        tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
        assert (await Agent(gateway, account).ask("chat", tools=tools)).is_success
    assert provider.calls[-1].body["reasoning_effort"] == "none"
    assert any("reasoning effort `none`" in note for note in gateway.notes)
