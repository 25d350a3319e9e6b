"""Carrying a model call: scrubbed, within the cap, and with bounded retries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

import anyio
import stamina
import structlog
from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import InputError, PlatformError, ReadproofError, describe
from readproof.journal.ledger import Charge, Payer, Reservation, dollars
from readproof.orchestrator.gateway.budget.account import Account, Pacer
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.client import Billing, CallFailed, ProviderClient
from readproof.orchestrator.gateway.dialects.chat import Chat, Reply
from readproof.orchestrator.gateway.privacy.outbound import Outbound, PrivacyPolicy, prepare_outbound

ATTEMPTS = 6
# An attempt that times out is charged in full, and an address that has never answered is probably wrong.
FEW_ATTEMPTS = 2
MAX_FAILED_CALLS = 3
# A call that is cut off after this many times the slowest answer had stalled: the model was not thinking.
STALLED = 3


@dataclass(frozen=True)
class GatewaySpec:
    """A gateway's settings. `recorded` goes into the ledger, and `backoff_seconds` is the wait before a first retry."""

    models: tuple[Model, ...]
    cap: Decimal
    policy: PrivacyPolicy
    call_timeout: float
    max_calls: int
    recorded: dict[str, str]
    backoff_seconds: float = 1


@dataclass
class _Upstream:
    """One model's server: the client for it, and what the calls so far have shown about it."""

    client: ProviderClient
    answered: bool = False
    takes_schemas: bool = True
    failures: int = 0
    slowest: float = 0
    first_call: anyio.Lock = field(default_factory=anyio.Lock)


@dataclass
class _Call:
    """One call across its retries. `seconds` is the time of the attempt that answered or was cut off."""

    account: Account
    upstream: _Upstream
    outbound: Outbound
    seconds: float = 0
    failures: Counter[str] = field(default_factory=Counter)


class Gateway:
    """The proxy that every model call goes through. It scrubs the request, reserves its cost, sends it and retries."""

    def __init__(self, spec: GatewaySpec, ledger: Ledger, log: FilteringBoundLogger) -> None:
        if not structlog.is_configured():
            # stamina would print each retry on stdout. They are in the run's own log.
            stamina.instrumentation.set_on_retry_hooks(())
        self._spec = spec
        self._log = log
        self._upstreams = {model: _Upstream(ProviderClient(model, spec.call_timeout)) for model in spec.models}
        self._in_flight = anyio.Semaphore(spec.max_calls)
        self.ledger = ledger
        self.pacer = Pacer(ledger)
        self.accounts: dict[str, Account] = {}
        # Why no new rollout should start.
        self.halt: ReadproofError | None = None
        # Warnings for the end of the run, with how often each applied.
        self.notes: Counter[str] = Counter()
        self.url = ""

    def allow(self, usd: Decimal) -> None:
        """Limit spending to a part of the cap, or give the rest back."""
        self.ledger.cap = min(usd, self._spec.cap)
        if isinstance(self.halt, CapReached):
            self.halt = None

    def open_account(self, payer: Payer, model: Model) -> Account:
        account = Account(payer, model)
        self.accounts[account.token] = account
        return account

    def declare_sensitive(self, account: Account, values: Sequence[str]) -> None:
        if self._spec.policy.scrubber:
            account.scrubber = self._spec.policy.scrubber(values)

    async def close_account(self, account: Account) -> None:
        self.accounts.pop(account.token, None)
        unanswered = account.is_calling and not self._upstreams[account.model].answered
        await account.close()
        if unanswered:
            account.failure = PlatformError(f"{account.model.name} had not answered once when the rollout ended")
            self._stop(account.failure)

    async def close(self) -> None:
        for account in list(self.accounts.values()):
            await self.close_account(account)
        for upstream in self._upstreams.values():
            await upstream.client.close()

    async def call(self, account: Account, chat: Chat) -> Reply:
        upstream = self._upstreams[account.model]
        with account.calling(), self._recording_failure(account, upstream):
            call = _Call(account, upstream, self._prepare(account, chat))
            started = anyio.current_time()
            try:
                reply = await self._send(call)
                upstream.slowest = max(upstream.slowest, call.seconds)
            finally:
                thinking = call.seconds if call.seconds <= STALLED * upstream.slowest else 0
                account.delayed += anyio.current_time() - started - thinking
            restore = call.outbound.restore
            calls = tuple(replace(made, arguments=restore(made.arguments)) for made in reply.calls)
            return replace(reply, text=restore(reply.text), calls=calls)

    def _prepare(self, account: Account, chat: Chat) -> Outbound:
        model = account.model
        if not model.dialect.carries_tools:
            if chat.uses_tools:
                raise InputError("tools are carried only to openai/ models; give a compatible --base-url for others")
            for name in chat.tuning:
                self.notes[f"calls whose `{name}` was left out, since only openai/ models are sent it"] += 1
        chat = replace(chat, max_tokens=min(chat.max_tokens, model.max_output_tokens))
        outbound = prepare_outbound(chat, self._spec.policy, account.scrubber)
        if (tokens := model.max_text_tokens(outbound.chat)) > (limit := model.max_input_tokens):
            raise InputError(f"a request could hold {tokens:,} tokens; --max-input-tokens is {limit:,}")
        return outbound

    async def _send(self, call: _Call) -> Reply:
        """Until a model has answered once, its calls go one at a time, so that a wrong setting fails only one."""
        if not call.upstream.answered:
            async with call.upstream.first_call:
                if not call.upstream.answered:
                    return await self._with_retries(call)
        return await self._with_retries(call)

    async def _with_retries(self, call: _Call) -> Reply:
        backoff, wait = partial(self._backoff, call), self._spec.backoff_seconds
        attempts = stamina.retry_context(backoff, ATTEMPTS, None, wait_initial=wait, wait_jitter=wait, wait_max=30)
        async for attempt in attempts:
            with attempt:
                reply = await self._attempt(call)
        call.upstream.answered, call.upstream.failures = True, 0
        if reply.finish == "length":
            self.notes["replies that were cut short by --max-output-tokens or --proposer-output-tokens"] += 1
        return reply

    def _backoff(self, call: _Call, error: BaseException) -> bool | float:
        """Whether to try again, or after how many seconds."""
        if not isinstance(error, CallFailed) or error.kind in ("fatal", "rejected") or self._stopped:
            return False
        self._log.warning("model call failed", case=call.account.payer.case_id, cause=str(error))
        call.failures[error.kind] += 1
        if error.kind == "no schemas":
            call.upstream.takes_schemas = False
            return 0.0
        doubtful = error.kind == "timeout" or (error.kind == "unreachable" and not call.upstream.answered)
        if doubtful and call.failures[error.kind] >= FEW_ATTEMPTS:
            return False
        return True if error.delay is None else error.delay

    async def _attempt(self, call: _Call) -> Reply:
        account, outbound = call.account, call.outbound
        if outbound.chat.schema and not call.upstream.takes_schemas:
            outbound = Outbound(replace(outbound.chat, schema=None), outbound.restore)
            self.notes["calls that went without a reply schema, which the endpoint refused"] += 1
        bound = account.model.max_cost_of(outbound.chat)
        async with self._in_flight:
            await self.ledger.wait_for_room(bound)
            if self._stopped:
                raise PlatformError(str(self.halt))
            try:
                reservation = self.ledger.reserve(bound, account.model.name, account.payer)
            except OSError as error:
                raise CallFailed("fatal", f"the ledger cannot be written: {describe(error)}") from None
            billing, started = Billing(), anyio.current_time()
            try:
                return await call.upstream.client.send(outbound, billing)
            except CallFailed:
                started = anyio.current_time()
                raise
            finally:
                call.seconds = anyio.current_time() - started
                self._settle(account, reservation, billing, outbound.chat)

    def _settle(self, account: Account, reservation: Reservation, billing: Billing, chat: Chat) -> None:
        model, usage = account.model, billing.usage
        cost = model.cost(usage)
        if not billing.billable:
            charge = Charge(reservation.call, Decimal(0), "unbilled")
        elif billing.usage_is_complete:
            charge = Charge(reservation.call, cost, "usage", usage.input, usage.output)
        else:
            charge = Charge(reservation.call, max(reservation.usd, cost), "unknown", usage.input, usage.output)
            if reservation.usd:
                self.notes["calls of unknown cost, which were charged their whole reservation"] += 1
        account.add(charge)
        try:
            self.ledger.settle(reservation, charge)
        except OSError as error:
            self._stop(PlatformError(f"the ledger cannot be written: {describe(error)}"))
        if usage.output > chat.max_tokens and model.price.output:
            overrun = f"ignored the output limit ({usage.output:,} tokens for a limit of {chat.max_tokens:,})"
            self._stop(PlatformError(f"{model.name} {overrun}, so the cap cannot be kept; see --limit-field"))
        elif charge.usd > reservation.usd:
            overrun = f"cost {dollars(charge.usd)}, above its bound of {dollars(reservation.usd)}"
            self._stop(PlatformError(f"a call {overrun}, so the cap cannot be kept"))
        if billing.answered:
            self.pacer.note_answer(reservation.usd, charge.usd)

    @property
    def _stopped(self) -> bool:
        """Reaching the cap stops new rollouts only: a smaller call of one that has started may still fit."""
        return self.halt is not None and not isinstance(self.halt, CapReached)

    def _stop(self, error: ReadproofError) -> None:
        if not self._stopped:
            self._log.error("gateway halted", cause=str(error))
            self.halt = error

    @contextmanager
    def _recording_failure(self, account: Account, upstream: _Upstream) -> Iterator[None]:
        account.failure = None
        try:
            yield
        except CapReached as error:
            account.failure = error
            self.halt = self.halt or error
            raise
        except ReadproofError as error:
            account.failure = error
            upstream.failures += 1
            fatal = isinstance(error, CallFailed) and error.kind == "fatal"
            if fatal or not upstream.answered or upstream.failures >= MAX_FAILED_CALLS:
                self._stop(error)
            raise
