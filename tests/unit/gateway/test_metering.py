"""Whose fault it is when a rollout that calls a model runs out of time."""

from contextlib import suppress

import anyio
import pytest

from readproof.journal.ledger import Payer
from readproof.journal.meta import Limits
from readproof.journal.outcomes import Termination
from readproof.orchestrator import PlatformError
from readproof.orchestrator.runner.metering import Meter
from tests.support.gateway import HELLO, UNTIL_RELEASED, Clock, until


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
