"""The cap, checked against the provider's own bill."""

import errno
import os
import threading
from contextlib import suppress
from decimal import Decimal

import anyio
import pytest

from readproof.journal.ledger import Charge, Payer, read_ledger
from readproof.orchestrator import InputError, PlatformError
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.dialects.chat import Chat
from tests.support.gateway import BOUND, HELLO, UNTIL_RELEASED, storm, until


def costliest(call):
    call.input_tokens, call.output_tokens = 2_000, 100
    call.answer["usage"] = {"prompt_tokens": 2_000, "completion_tokens": 100}


async def test_many_calls_start_together_when_only_three_fit(connect, provider):
    provider.meddle = costliest
    async with connect(max_spend=3 * BOUND) as (gateway, account):
        await storm(gateway, account, callers=40)
    assert len(provider.calls) == 3
    assert gateway.ledger.spent == provider.bill <= 3 * BOUND
    assert isinstance(gateway.halt, CapReached)


async def test_calls_wait_for_open_reservations_and_for_a_place_in_flight(connect, provider):
    provider.meddle, cap = costliest, Decimal("0.2")
    async with connect(max_spend=cap, max_calls=8) as (gateway, account), anyio.create_task_group() as tasks:
        await gateway.call(account(), HELLO)
        provider.latency = UNTIL_RELEASED
        tasks.start_soon(storm, gateway, account)
        await until(lambda: provider.in_flight >= 8)
        assert gateway.ledger.reserved == 8 * BOUND
        provider.released.set()
    assert cap - BOUND < provider.bill == gateway.ledger.spent <= cap
    assert provider.most_in_flight == 8


@pytest.mark.parametrize(
    "usage",
    [..., None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": 9}, {"prompt_tokens": -9}, "x"],
    ids=str,
)
async def test_unknown_usage_is_charged_in_full(connect, provider, usage):
    def meddle(call):
        costliest(call)
        call.answer.pop("usage") if usage is ... else call.answer.update(usage=usage)

    provider.meddle = meddle
    async with connect(max_spend="0.03") as (gateway, account):
        await storm(gateway, account)
    assert provider.bill <= gateway.ledger.spent == len(provider.calls) * BOUND == Decimal("0.027")


async def test_a_reply_with_no_text_and_no_output_count_is_charged_in_full(connect, provider):
    choices = [{"message": {"content": ""}, "finish_reason": "length"}]
    provider.meddle = lambda call: call.answer.update(choices=choices, usage={"prompt_tokens": 9})
    async with connect() as (gateway, account):
        await gateway.call(account(), HELLO)
    assert gateway.ledger.spent == BOUND


@pytest.mark.parametrize(("output_tokens", "cost"), [(5_000, "0.0753"), (101, "0.001815")])
async def test_an_endpoint_that_ignores_its_limit_is_charged_truly_and_gets_no_more(
    connect, provider, output_tokens, cost
):
    provider.meddle = lambda call: call.answer.update(usage={"prompt_tokens": 100, "completion_tokens": output_tokens})
    async with connect() as (gateway, account):
        await storm(gateway, account)
    assert len(provider.calls) == 1
    assert gateway.ledger.spent == Decimal(cost)
    assert "ignored the output limit" in str(gateway.halt)


@pytest.mark.parametrize("how", ["cancel", "close"])
@pytest.mark.parametrize(("moment", "charged"), [("queued", 0), ("in flight", BOUND), ("backoff", 0)])
async def test_a_cancelled_call_leaves_no_reservation_and_pays_only_if_sent(connect, provider, moment, charged, how):
    async def call(account, scope):
        with scope, suppress(PlatformError):
            await gateway.call(account, HELLO)

    async with connect(max_calls=1) as (gateway, account), anyio.create_task_group() as tasks:
        await gateway.call(account(), HELLO)
        mine, scope = account(), anyio.CancelScope()
        if moment == "backoff":
            provider.meddle = lambda call: call.refuse(429, {"message": "slow down"}, retry_after="60")
        else:
            provider.latency = UNTIL_RELEASED
        if moment == "queued":
            tasks.start_soon(call, account(), anyio.CancelScope())
        tasks.start_soon(call, mine, scope)
        await until(lambda: len(provider.calls) == 2 and (moment != "backoff" or not gateway.ledger.reserved))
        scope.cancel() if how == "cancel" else await gateway.close_account(mine)
        await until(lambda: gateway.ledger.reserved == (BOUND if moment == "queued" else 0))
        assert mine.spent == charged
        assert len(provider.calls) == 2
        tasks.cancel_scope.cancel()


async def test_a_request_past_the_input_limit_is_not_sent(connect, provider):
    async with connect(max_input_tokens=5_000) as (gateway, account):
        with pytest.raises(InputError, match="--max-input-tokens is 5,000"):
            await gateway.call(account(), Chat("one two " * 2_600, HELLO.messages, 100))
    assert provider.calls == []


def test_a_ledger_cut_at_any_byte_never_counts_less_than_was_sent(tmp_path):
    path = tmp_path / "ledger.jsonl"
    ledger = Ledger(path, Decimal(1), {})
    reservation = ledger.reserve(Decimal("0.3"), "m", Payer("t"))
    sent = path.stat().st_size
    ledger.settle(reservation, Charge(reservation.call, Decimal("0.1"), "usage"))
    ledger.close()
    whole = path.read_bytes()
    for end in range(sent, len(whole) + 1):
        path.write_bytes(whole[:end])
        Ledger(path, Decimal(1), {}).close()
        totals = read_ledger(path)
        assert totals.spent == Decimal("0.1" if end >= len(whole) - 1 else "0.3")
        assert totals.open_reservations == {}
    path.write_bytes(b"oops\n" + whole)
    with pytest.raises(InputError, match="line 1 is damaged"):
        Ledger(path, Decimal(1), {})


class Disk:
    """The ledger as a power cut would leave it. While `released` is not set, a flush does not end."""

    def __init__(self, path, monkeypatch):
        self._path, self._copy = path, path.with_name("flushed.jsonl")
        self.flushes, self.error, self.released = 0, None, threading.Event()
        self._copy.write_bytes(path.read_bytes())
        monkeypatch.setattr(os, "fsync", self._flush)

    def _flush(self, descriptor):
        written = self._path.read_bytes()
        self.flushes += 1
        assert self.released.wait(60)
        if error := self.error:
            self.error = None
            raise error
        (draft := self._copy.with_suffix(".new")).write_bytes(written)
        draft.replace(self._copy)

    @property
    def totals(self):
        return read_ledger(self._copy)


async def call_or_fail(gateway, account):
    with suppress(PlatformError):
        await gateway.call(account, HELLO)


@pytest.mark.parametrize("overrun", [False, True])
async def test_a_power_cut_at_any_call_leaves_at_least_the_bill(connect, provider, tmp_path, monkeypatch, overrun):
    seen = []

    def meddle(call):
        if overrun:
            call.answer["usage"] = {"prompt_tokens": 100, "completion_tokens": 5_000}
        seen.append((call.number, provider.bill + call.cost, disk.totals))

    provider.meddle = meddle
    async with connect(max_spend="0.02") as (gateway, account):
        (disk := Disk(tmp_path / "ledger.jsonl", monkeypatch)).released.set()
        await storm(gateway, account)
        assert disk.totals.spent >= gateway.ledger.spent
    assert len(seen) == 1 if overrun else len(seen) > 20
    assert all(number <= left.calls and bill <= left.spent <= Decimal("0.02") for number, bill, left in seen)


@pytest.mark.parametrize(("then", "sent"), [("ends", 20), ("fails", 0), ("is cancelled", 19), ("is halted", 0)])
async def test_calls_wait_for_a_flush_and_share_the_next(connect, provider, tmp_path, monkeypatch, then, sent):
    async with connect(max_calls=20) as (gateway, account):
        await gateway.call(account(), HELLO)
        disk, first, spent = Disk(tmp_path / "ledger.jsonl", monkeypatch), account(), gateway.ledger.spent
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call_or_fail, gateway, first)
            await until(lambda: disk.flushes)
            for _ in range(19):
                tasks.start_soon(call_or_fail, gateway, account())
            await until(lambda: gateway.ledger.reserved == 20 * BOUND)
            assert len(provider.calls) == 1
            if then == "fails":
                disk.error = OSError(errno.EIO, "Input/output error")
            elif then == "is cancelled":
                tasks.start_soon(gateway.close_account, first)
                await anyio.wait_all_tasks_blocked()
            elif then == "is halted":
                gateway.stop(PlatformError("another call failed"))
            disk.released.set()
        assert len(provider.calls) == 1 + sent
        assert disk.flushes == (1 if then == "fails" else 2)
        assert gateway.ledger.spent == (1 + sent) * spent
        assert ("the ledger cannot be written" in str(gateway.halt)) == (then == "fails")
