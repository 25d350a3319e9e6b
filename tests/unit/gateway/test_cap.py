"""The cap, reserved against the provider's own bill."""

import socket
from contextlib import suppress
from decimal import Decimal

import anyio
import pytest

from readproof.journal.ledger import Charge, Payer, read_ledger
from readproof.orchestrator import InputError, PlatformError
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.dialects.chat import Chat, Message
from testkit.provider import KEY

HELLO = Chat("", (Message("user", ("Hello?",)),), 100)
# 2,000 tokens in at 1.25 times $3, and 100 out at $15, for a million.
BOUND = Decimal("0.009")


async def until(condition):
    with anyio.fail_after(20):
        while not condition():  # noqa: ASYNC110 - the mock lives in other threads
            await anyio.sleep(0.005)


async def storm(gateway, account, callers=40):
    """Call until refused, from many tasks at once."""

    async def caller():
        mine = account()
        with suppress(PlatformError):
            for _ in range(100):
                await gateway.call(mine, HELLO)

    async with anyio.create_task_group() as tasks:
        for _ in range(callers):
            tasks.start_soon(caller)


def dearest(call):
    call.input_tokens, call.output_tokens = 2_000, 100
    call.answer["usage"] = {"prompt_tokens": 2_000, "completion_tokens": 100}


async def test_many_calls_start_together_when_only_three_fit(gateway, provider):
    provider.meddle, provider.latency = dearest, 0.05
    async with gateway(max_spend=3 * BOUND) as (gate, account):
        await storm(gate, account)
    assert len(provider.calls) == 3
    assert gate.ledger.spent == provider.bill <= 3 * BOUND
    assert isinstance(gate.halt, CapReached)


async def test_calls_wait_for_open_holds_and_for_a_place_in_flight(gateway, provider):
    provider.meddle, provider.latency = dearest, 0.02
    async with gateway(max_spend="0.75", max_calls=8) as (gate, account):
        await storm(gate, account)
    assert Decimal("0.75") - BOUND < provider.bill == gate.ledger.spent <= Decimal("0.75")
    assert 1 < provider.most_in_flight <= 8


@pytest.mark.parametrize(
    "usage",
    [..., None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": 9}, {"prompt_tokens": -9}, "x"],
    ids=str,
)
async def test_unknown_usage_is_charged_in_full(gateway, provider, usage):
    def meddle(call):
        dearest(call)
        call.answer.pop("usage") if usage is ... else call.answer.update(usage=usage)

    provider.meddle = meddle
    async with gateway(max_spend="0.1") as (gate, account):
        await storm(gate, account)
    assert provider.bill <= gate.ledger.spent == len(provider.calls) * BOUND == Decimal("0.099")


@pytest.mark.parametrize(
    ("kind", "field", "usage", "micro_usd"),
    [
        (
            "openai",
            "usage",
            {"completion_tokens": 50, "total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}},
            1050,
        ),
        (
            "openai",
            "usage",
            {"completion_tokens": 10, "total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}},
            1050,
        ),
        ("openai", "usage", {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 40}}, 1050),
        (
            "openai",
            "usage",
            {"completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 40}},
            960,
        ),
        ("anthropic", "usage", {"output_tokens": 50, "output_tokens_details": {"thinking_tokens": 40}}, 1050),
        ("anthropic", "usage", {"output_tokens": 50, "cache_read_input_tokens": 100, "inference_geo": "us"}, 1265),
        (
            "gemini",
            "usageMetadata",
            {"candidatesTokenCount": 10, "thoughtsTokenCount": 40, "totalTokenCount": 150},
            1050,
        ),
        ("gemini", "usageMetadata", {"candidatesTokenCount": 50, "cachedContentTokenCount": 100}, 850),
    ],
)
async def test_reasoning_and_cached_tokens_are_billed_once(gateway, provider, kind, field, usage, micro_usd):
    taken = {"openai": "prompt_tokens", "anthropic": "input_tokens", "gemini": "promptTokenCount"}[kind]
    provider.meddle = lambda call: call.answer.update({field: usage | {taken: 100}})
    async with gateway(kind, price="3,15,1") as (gate, account):
        await gate.call(account(), HELLO)
    assert gate.ledger.spent * 10**6 == micro_usd


@pytest.mark.parametrize(("output_tokens", "cost"), [(5_000, "0.0753"), (101, "0.001815")])
async def test_an_endpoint_that_ignores_its_limit_is_charged_truly_and_gets_no_more(
    gateway, provider, output_tokens, cost
):
    provider.meddle = lambda call: call.answer.update(usage={"prompt_tokens": 100, "completion_tokens": output_tokens})
    async with gateway() as (gate, account):
        await storm(gate, account)
    assert (len(provider.calls), gate.ledger.spent) == (1, Decimal(cost))
    assert "ignored the output limit" in str(gate.halt)


@pytest.mark.parametrize("how", ["cancel", "close"])
@pytest.mark.parametrize(("moment", "charged"), [("queued", 0), ("in flight", BOUND), ("backoff", 0)])
async def test_a_cancelled_call_leaves_no_hold_and_pays_only_if_sent(gateway, provider, moment, charged, how):
    async def call(account, scope):
        with scope, suppress(PlatformError):
            await gate.call(account, HELLO)

    async with gateway(max_calls=1) as (gate, account), anyio.create_task_group() as tasks:
        await gate.call(account(), HELLO)
        mine, scope = account(), anyio.CancelScope()
        if moment == "backoff":
            provider.meddle = lambda call: call.refuse(429, {"message": "slow down"}, retry_after="60")
        else:
            provider.latency = 60
        if moment == "queued":
            tasks.start_soon(call, account(), anyio.CancelScope())
        tasks.start_soon(call, mine, scope)
        await until(lambda: len(provider.calls) == 2 and (moment != "backoff" or not gate.ledger.reserved))
        scope.cancel() if how == "cancel" else await gate.close_account(mine)
        await until(lambda: gate.ledger.reserved == (BOUND if moment == "queued" else 0))
        assert (mine.spent, len(provider.calls)) == (charged, 2)
        tasks.cancel_scope.cancel()


async def test_a_body_that_drips_for_ever_meets_a_deadline(gateway, provider):
    provider.meddle = lambda call: setattr(call, "drip", True)
    async with gateway(call_timeout=0.3) as (gate, account):
        await storm(gate, account)
    assert (len(provider.calls), gate.ledger.spent) == (2, 2 * BOUND)
    assert "no whole answer in 0.3 seconds" in str(gate.halt)


@pytest.mark.parametrize(
    ("kind", "status", "error", "cause"),
    [
        ("openai", 429, {"type": "insufficient_quota"}, "credit or quota"),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}, "credit or quota"),
        ("anthropic", 402, {}, "credit or quota"),
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "credit or quota"),
        ("gemini", 429, {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "1s"}]}, "quota"),
        ("gemini", 400, {"details": [{"reason": "API_KEY_INVALID"}]}, "GEMINI_API_KEY was refused"),
        ("openai", 401, {"message": f"Wrong key {KEY}"}, "Wrong key [key]"),
        ("openai", 404, {"message": "no such model"}, "'mock-1' or its address is not known"),
    ],
)
async def test_what_waiting_cannot_mend_stops_everything_at_once(gateway, provider, kind, status, error, cause):
    provider.meddle = lambda call: call.number > 1 and call.refuse(status, error)
    async with gateway(kind, max_calls=1) as (gate, account):
        await storm(gate, account)
    assert (len(provider.calls), gate.ledger.spent) == (2, provider.bill)
    assert cause in str(gate.halt)


async def test_an_unreachable_endpoint_costs_nothing(gateway):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with gateway(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}") as (gate, account):
            await storm(gate, account)
    assert (gate.ledger.spent, str(gate.halt).startswith("cannot reach")) == (0, True)


@pytest.mark.parametrize(
    ("kind", "error", "headers"),
    [
        ("openai", {}, {"retry_after_ms": "2200", "retry_after": "0"}),
        ("anthropic", {}, {"retry_after": "2.2"}),
        ("gemini", {"details": [{"retryDelay": "2.2s"}]}, {}),
    ],
)
async def test_the_providers_delay_is_honoured(gateway, provider, kind, error, headers):
    provider.meddle = lambda call: call.number == 1 and call.refuse(429, error, **headers)
    async with gateway(kind) as (gate, account):
        assert (await gate.call(account(), HELLO)).text == "Hello."
    # Longer than any first backoff of our own.
    assert provider.calls[1].at - provider.calls[0].at >= 2.2
    assert gate.ledger.spent == provider.bill


@pytest.mark.parametrize(("status", "attempts", "each"), [(429, 6, 0), (503, 6, BOUND), (408, 6, BOUND), (400, 1, 0)])
async def test_retries_are_bounded_and_an_ambiguous_failure_is_charged(gateway, provider, status, attempts, each):
    provider.meddle = lambda call: call.refuse(status, {"message": "no"}, retry_after="0")
    async with gateway() as (gate, account):
        with pytest.raises(PlatformError, match=f"answered {status}: no"):
            await gate.call(account(), HELLO)
    assert (len(provider.calls), gate.ledger.spent) == (attempts, attempts * each)


async def test_a_request_past_the_input_limit_is_not_sent(gateway, provider):
    async with gateway(max_input_tokens=5_000) as (gate, account):
        with pytest.raises(InputError, match="--max-input-tokens is 5,000"):
            await gate.call(account(), Chat("é" * 2_500, HELLO.messages, 100))
    assert provider.calls == []


def test_a_ledger_cut_at_any_byte_never_counts_less_than_was_sent(tmp_path):
    path = tmp_path / "ledger.jsonl"
    ledger = Ledger(path, Decimal(1), {})
    hold = ledger.reserve(Decimal("0.3"), "m", Payer("t"))
    sent = path.stat().st_size
    ledger.settle(hold, Charge(hold.call, Decimal("0.1"), "usage"))
    ledger.close()
    whole = path.read_bytes()
    for end in range(sent, len(whole) + 1):
        path.write_bytes(whole[:end])
        Ledger(path, Decimal(1), {}).close()
        totals = read_ledger(path)
        assert (totals.spent, totals.open_reservations) == (Decimal("0.1" if end >= len(whole) - 1 else "0.3"), {})
    path.write_bytes(b"oops\n" + whole)
    with pytest.raises(InputError, match="line 1 is damaged"):
        Ledger(path, Decimal(1), {})


async def test_a_reply_with_no_text_and_no_output_count_is_charged_in_full(gateway, provider):
    choices = [{"message": {"content": ""}, "finish_reason": "length"}]
    provider.meddle = lambda call: call.answer.update(choices=choices, usage={"prompt_tokens": 9})
    async with gateway() as (gate, account):
        await gate.call(account(), HELLO)
    assert gate.ledger.spent == BOUND
