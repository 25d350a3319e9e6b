"""Which rollouts the pacer starts. A rollout here is a few calls on one account, with no browser."""

import socket
from contextlib import suppress
from decimal import Decimal

import anyio
import pytest

from readproof.orchestrator import PlatformError
from readproof.orchestrator.gateway.budget.ledger import CapReached
from readproof.orchestrator.gateway.dialects.chat import Chat
from tests.support.gateway import HELLO, UNTIL_RELEASED, until

CHAT = Chat("Be careful. " * 270, HELLO.messages, 512)
STEPS = 3


async def run(gateway, account, rollouts):
    """As a run does, 32 at a time. Returns the account of each rollout that started."""
    started = []

    async def slot():
        while True:
            async with gateway.pacer.admission(STEPS, lambda: gateway.halt is not None):
                if gateway.halt or len(started) == rollouts:
                    return
                started.append(mine := account())
                gateway.pacer.note_start(mine)
                with suppress(PlatformError):
                    for _ in range(STEPS):
                        await gateway.call(mine, CHAT)
                await gateway.close_account(mine)
                gateway.pacer.note_end(mine)

    async with anyio.create_task_group() as tasks:
        for _ in range(32):
            tasks.start_soon(slot)
    return started


async def test_32_rollouts_at_once_use_the_cap_without_passing_it_and_few_are_cut_off(connect, provider):
    provider.gather(32)
    async with connect(max_spend="0.75") as (gateway, account):
        started = await run(gateway, account, rollouts=1000)
    assert provider.most_in_flight == 32
    assert Decimal("0.675") <= provider.bill == gateway.ledger.spent <= Decimal("0.75")
    assert 1 <= sum(isinstance(mine.failure, CapReached) for mine in started) <= 3


async def test_a_cap_of_100_calls_is_used_to_90_percent(connect, provider):
    async with connect() as (gateway, account):
        await gateway.call(account(), CHAT)
        gateway.allow(cap := 100 * provider.bill)
        await run(gateway, account, rollouts=1000)
    assert cap * Decimal("0.9") <= provider.bill <= cap


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("key", "OPENAI_API_KEY was refused"), ("model", "does not exist"), ("address", "cannot reach")],
)
async def test_a_wrong_setting_stops_the_run_at_the_first_call(connect, provider, monkeypatch, fault, cause):
    provider.meddle = lambda call: call.refuse(404, {"message": "The model does not exist"})
    if fault == "key":
        monkeypatch.setenv("OPENAI_API_KEY", "sk-a-wrong-key")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        elsewhere = {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"} if fault == "address" else {}
        async with connect(**elsewhere) as (gateway, account):
            started = await run(gateway, account, rollouts=120)
    assert cause in str(gateway.halt)
    assert "sk-a-wrong-key" not in str(gateway.halt)
    assert len(started) == 1
    assert len(provider.calls) == (0 if fault == "address" else 1)


async def test_a_model_that_is_silent_until_the_first_rollout_ends_stops_the_run(connect, provider):
    provider.latency = UNTIL_RELEASED
    async with connect() as (gateway, account), anyio.create_task_group() as tasks:
        tasks.start_soon(run, gateway, account, 120)
        await until(lambda: provider.calls)
        (first,) = gateway.accounts.values()
        await gateway.close_account(first)
    assert "not answered once" in str(gateway.halt)
    assert len(provider.calls) == 1
