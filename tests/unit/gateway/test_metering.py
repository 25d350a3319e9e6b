"""Whose fault it is when a rollout that calls a model ends badly, and whether the run goes on."""

from contextlib import suppress

import anyio
import pytest

from readproof.journal.ledger import Payer
from readproof.journal.meta import Limits
from readproof.journal.outcomes import Termination
from readproof.orchestrator import PlatformError
from readproof.orchestrator.runner.metering import Meter
from tests.support.gateway import HELLO, PROVIDERS, UNTIL_RELEASED, Agent, Clock, until


@pytest.mark.parametrize(("cause", "blamed"), [("backoff", "platform"), ("thinking", "time_limit")])
async def test_time_lost_to_the_providers_limits_is_not_held_against_the_agent(
    connect, provider, monkeypatch, cause, blamed
):
    async def call():
        with suppress(PlatformError):
            await gateway.call(gateway.accounts[meter.access.token], HELLO)

    clock = Clock(monkeypatch)
    async with connect(call_timeout=9000) as (gateway, account), anyio.create_task_group() as tasks:
        await gateway.call(first := account(), HELLO)
        meter = Meter(gateway, first.model, Payer("test"))
        if cause == "backoff":
            provider.meddle = lambda call: call.refuse(429, {"message": "busy"}, retry_after="120")
        else:
            provider.latency = UNTIL_RELEASED
        tasks.start_soon(call)
        await until(lambda: len(provider.calls) == 2 and (cause == "thinking" or not gateway.ledger.reserved))
        await clock.skip(90)
        provider.released.set()
        await until(lambda: not gateway.ledger.reserved)
        termination, _ = await meter.close(Termination("time_limit", detail="the limit was reached"), Limits(30, 600))
    assert termination.cause == blamed


async def test_a_refusal_stops_the_run_and_voids_the_rollout_whatever_the_agent_then_says(connect):
    async with connect() as (gateway, account):
        agent = Agent(gateway, account)
        await agent.ask("responses", tools=[{"type": "file_search"}])
        agent.report("stopped")
        assert (await agent.end("reported", "stopped")).cause == "platform"
    assert "`file_search`" in str(gateway.halt)


async def test_an_agent_that_copes_with_a_refusal_or_a_rejection_is_graded(connect, provider):
    provider.meddle = lambda call: "seed" in call.body and call.refuse(400, {"message": "No seed.", "param": "seed"})
    async with connect() as (gateway, account):
        agent = Agent(gateway, account)
        await agent.ask("chat", n=2)
        assert (await agent.ask("chat", seed=1)).json() == {"error": {"message": "No seed.", "param": "seed"}}
        await agent.ask("chat")
        assert (await agent.end("reported", "saved")).cause == "reported"
    assert gateway.halt is None
    assert any("`n` above 1" in note for note in gateway.notes)


@pytest.mark.parametrize("fields", [{}, {"n": 2}], ids=["the cap", "a refusal"])
async def test_a_call_that_is_refused_after_the_report_voids_nothing(connect, fields):
    async with connect(max_spend=0) as (gateway, account):
        agent = Agent(gateway, account)
        agent.report("saved")
        assert (await agent.ask("chat", **fields)).is_error
        assert await agent.end("reported", "saved") == Termination("reported", "saved")
    assert gateway.stopped_by is None


async def test_the_input_limit_counts_tokens_and_an_oversized_request_fails_only_its_rollout(connect, provider):
    prose = "The patient was seen in the clinic this morning, and is doing well. " * 1700
    async with connect() as (gateway, account):
        for _ in range(4):
            agent = Agent(gateway, account)
            assert (await agent.ask("chat", prose * 5)).json()["error"]["code"] == "context_length_exceeded"
            ended = await agent.end("platform")
            assert ended.cause == "agent_crash"
            assert "--max-input-tokens is 100,000" in ended.detail
        assert (await Agent(gateway, account).ask("chat", prose)).is_success
    assert len(prose) > 110_000
    assert len(provider.calls) == 1
    assert gateway.halt is None


async def test_the_providers_own_count_of_the_history_counts_towards_the_input_limit(connect, provider):
    provider.meddle = lambda call: call.answer["usage"].update(prompt_tokens=2_900, total_tokens=0)
    async with connect(max_input_tokens=3_000) as (gateway, account):
        agent = Agent(gateway, account)
        assert (await agent.ask("chat", "word " * 1_000)).is_success
        assert "about 3,100 tokens" in (await agent.ask("chat", "word " * 1_200)).text


async def test_a_rollout_ends_at_its_limit_of_calls(connect, provider):
    async with connect(max_rollout_calls=2) as (gateway, account):
        agent = Agent(gateway, account)
        assert [(await agent.ask("chat")).status_code for _ in range(5)] == [200, 200, 400, 400, 400]
        assert [bool(call.error) for call in agent.meter.take_calls()] == [False, False, True]
        ended = await agent.end()
        assert (await Agent(gateway, account).ask("chat")).is_success
    assert ended.cause == "step_limit"
    assert "--max-rollout-calls" in ended.detail
    assert len(provider.calls) == 3


@pytest.mark.parametrize("dialect", PROVIDERS)
async def test_three_empty_replies_stop_the_run_and_none_is_graded(connect, provider, dialect):
    provider.reasoning_tokens = 600
    async with connect(PROVIDERS[dialect], max_output_tokens=100) as (gateway, account):
        for _ in range(3):
            assert gateway.halt is None
            agent = Agent(gateway, account)
            assert (await agent.ask(dialect)).is_success
            assert (await agent.end()).cause == "platform"
    assert "raise --max-output-tokens, or lower --reasoning-effort" in str(gateway.halt)
    assert gateway.ledger.spent == provider.bill
