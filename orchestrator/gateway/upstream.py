"""Getting one model's answer to a request: each attempt within the cap, and the attempts bounded."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Protocol

import anyio
from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import PlatformError, ReadproofError, describe
from readproof.journal.ledger import Charge, Reservation, dollars
from readproof.orchestrator.gateway.account import Account, Pacer
from readproof.orchestrator.gateway.budget.ledger import Ledger
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.client import Exchange, ProviderClient
from readproof.orchestrator.gateway.dialects.documents import Json, as_text
from readproof.orchestrator.gateway.failures import CallFailed
from readproof.orchestrator.gateway.request import Notes, Outbound

ATTEMPTS = 6
MAX_BACKOFF_SECONDS = 30
# An attempt that times out is charged in full, and an address that has never answered is probably wrong.
FEW_ATTEMPTS = 2
# A call that is cut off after this many times the slowest answer had stalled: the model was not thinking.
STALLED = 3


class Shared(Protocol):
    """What the models of one gateway have in common."""

    ledger: Ledger
    pacer: Pacer
    notes: Notes
    in_flight: anyio.Semaphore
    log: FilteringBoundLogger

    @property
    def stopped_by(self) -> ReadproofError | None: ...

    def stop(self, error: ReadproofError) -> None: ...


@dataclass
class Call:
    """One call across its attempts, of which `exchange` is the latest. `on_event` is given a stream as it comes."""

    account: Account
    outbound: Outbound
    on_event: Callable[[Json], None] | None = None
    exchange: Exchange = field(default_factory=Exchange)
    cost: Decimal = Decimal(0)
    # The events that `on_event` has had.
    passed_on: int = 0
    # The time of the attempt that answered or was cut off.
    seconds: float = 0
    failures: Counter[str] = field(default_factory=Counter)

    def pass_on(self) -> None:
        """Until the first text, so that a failure can be retried unseen, and again from the end of the reply, so that
        an agent which leaves at that point has been charged by its usage, events are kept back."""
        events = self.exchange.events
        has_text = self.passed_on or any(self.outbound.dialect.pieces(events[-1]))
        if self.on_event and has_text and not self.exchange.finished:
            for event in events[self.passed_on :]:
                self.on_event(event)
            self.passed_on = len(events)


class Upstream:
    """One model's server: the client for it, and what the calls so far have shown about it."""

    def __init__(self, model: Model, shared: Shared, timeout: float, backoff_seconds: float) -> None:
        self.client = ProviderClient(model, timeout)
        self.answered = False
        # How many calls in a row have failed, and how many replies in a row were empty.
        self.failures = self.empty_replies = 0
        self._model = model
        self._shared = shared
        self._backoff_seconds = backoff_seconds
        self._slowest = 0.0
        self._first_call = anyio.Lock()
        self._rejected_fields: set[str] = set()
        self._bills_priority = False

    async def send(self, call: Call) -> None:
        """Until the model has answered once, its calls go one at a time, so that a wrong setting fails only one."""
        started = anyio.current_time()
        try:
            if not self.answered:
                async with self._first_call:
                    if not self.answered:
                        return await self._with_retries(call)
            await self._with_retries(call)
        finally:
            thinking = call.seconds if call.passed_on or call.seconds <= STALLED * self._slowest else 0
            call.account.delayed += anyio.current_time() - started - thinking

    async def _with_retries(self, call: Call) -> None:
        for attempt in range(ATTEMPTS):
            try:
                await self._attempt(call)
                break
            except CallFailed as error:
                if (wait := self._backoff(call, error, attempt)) is None or attempt + 1 == ATTEMPTS:
                    raise
            await anyio.sleep(wait)
        self.answered, self.failures = True, 0
        self._slowest = max(self._slowest, call.seconds)

    def _backoff(self, call: Call, error: CallFailed, attempt: int) -> float | None:
        """The seconds after which to try again, if at all."""
        if self._shared.stopped_by:
            return None
        self._shared.log.warning("model call failed", case=call.account.payer.case_id, cause=str(error))
        if error.kind in ("rejected", "busy") and error.status in (400, 422, 500, 501) and self._amend(call, error):
            return 0.0
        call.failures[error.kind] += 1
        doubtful = error.kind == "timeout" or (error.kind == "unreachable" and not self.answered)
        if error.kind not in ("busy", "timeout", "unreachable") or (
            doubtful and call.failures[error.kind] >= FEW_ATTEMPTS
        ):
            return None
        doubling = min(self._backoff_seconds * (2**attempt + random.random()), MAX_BACKOFF_SECONDS)
        return doubling if error.delay is None else error.delay

    def _amend(self, call: Call, error: CallFailed) -> bool:
        said = as_text(error.answer)
        if fields := call.outbound.dialect.rejected_fields(call.outbound.request.body, said):
            self._rejected_fields |= fields
            return True
        if amended := call.outbound.amended(said):
            call.outbound, note = amended
            self._shared.notes[note] += 1
        return amended is not None

    async def _attempt(self, call: Call) -> None:
        shared, call.outbound = self._shared, call.outbound.without(self._rejected_fields)
        bound = self._model.cost(replace(call.outbound.worst, priority=self._bills_priority))
        async with shared.in_flight:
            await shared.ledger.wait_for_room(bound)
            self._check_not_stopped()
            with _writing_ledger():
                reservation = shared.ledger.reserve(bound, self._model.name, call.account.payer)
            call.exchange, started = Exchange(), None
            try:
                with _writing_ledger():
                    await shared.ledger.flush(reservation)
                self._check_not_stopped()
                started = anyio.current_time()
                await self.client.send(call.outbound, call.exchange, call.pass_on)
            except CallFailed as error:
                started = None
                if call.passed_on and error.kind != "fatal":
                    raise CallFailed("cut", str(error)) from None
                raise
            finally:
                call.seconds = 0 if started is None else anyio.current_time() - started
                self.answered |= call.passed_on > 0
                self._settle(call, reservation)

    def _check_not_stopped(self) -> None:
        if self._shared.stopped_by:
            raise PlatformError(str(self._shared.stopped_by))

    def _settle(self, call: Call, reservation: Reservation) -> None:
        model, shared, exchange, worst = self._model, self._shared, call.exchange, call.outbound.worst
        usage = exchange.usage
        if usage.long_cache_write is None:
            usage = replace(usage, long_cache_write=worst.long_cache_write)
        cost = model.cost(usage)
        if not exchange.billable:
            charge = Charge(reservation.call, Decimal(0), "unbilled")
        elif exchange.usage_is_complete:
            charge = Charge(reservation.call, cost, "usage", usage.input, usage.output)
        else:
            charge = Charge(reservation.call, max(reservation.usd, cost), "unknown", usage.input, usage.output)
            if reservation.usd:
                shared.notes["calls of unknown cost, which were charged their whole reservation"] += 1
        if usage.priority:
            self._bills_priority = True
            shared.notes["calls that ran in the priority tier unasked, and were charged twice the price"] += 1
        call.cost += charge.usd
        call.account.add(charge)
        if exchange.answered or call.passed_on:
            counted = exchange.usage_is_complete
            call.account.history.add(call.outbound.size, exchange.answer, usage if counted else worst, counted=counted)
            shared.pacer.note_answer(reservation.usd, charge.usd)
        try:
            shared.ledger.settle(reservation, charge)
        except OSError as error:
            shared.stop(PlatformError(f"the ledger cannot be written: {describe(error)}"))
        if usage.output > worst.output and model.price.output:
            overrun = f"ignored the output limit ({usage.output:,} tokens for a limit of {worst.output:,})"
            shared.stop(PlatformError(f"{model.name} {overrun}, so the cap cannot be kept; see --limit-field"))
        elif charge.usd > reservation.usd:
            overrun = f"cost {dollars(charge.usd)}, above its bound of {dollars(reservation.usd)}"
            shared.stop(PlatformError(f"a call {overrun}, so the cap cannot be kept"))


@contextmanager
def _writing_ledger() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CallFailed("fatal", f"the ledger cannot be written: {describe(error)}") from None
