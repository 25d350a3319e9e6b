"""Carrying a model call: through the privacy gate, within the cap, with bounded retries."""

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
from readproof.orchestrator.gateway.budget.account import Account
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.budget.pacing import Pacer
from readproof.orchestrator.gateway.client import CallFailed, Exposure, ProviderClient
from readproof.orchestrator.gateway.dialects.chat import Chat, Reply, Usage
from readproof.orchestrator.gateway.privacy.outbound import Outbound, PrivacyPolicy, prepare_outbound

ATTEMPTS = 6
# An attempt that times out is charged in full, and an address that has never answered is probably wrong.
FEW_ATTEMPTS = 2
HOPELESS_CALLS = 3
# A call that is cut off after this many times the slowest answer had stalled: the model was not thinking.
STALLED = 3


@dataclass(frozen=True)
class GatewaySpec:
    models: tuple[Model, ...]
    cap: Decimal
    policy: PrivacyPolicy
    call_timeout: float
    max_calls: int
    recorded: dict[str, str]


@dataclass
class _Line:
    """What has been learnt of one model's endpoint. Until it has answered, calls go one at a time."""

    wire: ProviderClient
    answered: bool = False
    takes_schemas: bool = True
    failures: int = 0
    slowest: float = 0
    first_call: anyio.Lock = field(default_factory=anyio.Lock)


@dataclass
class _Call:
    """`working` is the time of the attempt that answered, or that was still under way when it was cut off."""

    account: Account
    line: _Line
    outbound: Outbound
    working: float = 0
    failures: Counter[str] = field(default_factory=Counter)


class Gateway:
    """`halt` is why nothing more will be sent. `notes` counts what the user should hear of at the end."""

    def __init__(self, spec: GatewaySpec, ledger: Ledger, log: FilteringBoundLogger) -> None:
        if not structlog.is_configured():
            # stamina would print each retry on stdout. They are in the run's own log.
            stamina.instrumentation.set_on_retry_hooks(())
        self._spec = spec
        self._log = log
        self._lines = {model: _Line(ProviderClient(model, spec.call_timeout)) for model in spec.models}
        self._in_flight = anyio.Semaphore(spec.max_calls)
        self.ledger = ledger
        self.pacer = Pacer(ledger)
        self.accounts: dict[str, Account] = {}
        self.halt: ReadproofError | None = None
        self.notes: Counter[str] = Counter()
        self.url = ""

    def allow(self, usd: Decimal) -> None:
        """Hold spending to a part of the cap, or give the rest back."""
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
        unanswered = account.is_calling and not self._lines[account.model].answered
        await account.close()
        if unanswered:
            account.failure = PlatformError(f"{account.model.name} had not answered once when the rollout ended")
            self._break(account.failure)

    async def close(self) -> None:
        for account in list(self.accounts.values()):
            await self.close_account(account)
        for line in self._lines.values():
            await line.wire.close()

    async def call(self, account: Account, chat: Chat) -> Reply:
        line = self._lines[account.model]
        with account.calling(), self._noting_failure(account, line):
            call = _Call(account, line, self._prepare(account, chat))
            started = anyio.current_time()
            try:
                reply = await self._in_turn(call)
                line.slowest = max(line.slowest, call.working)
            finally:
                thinking = call.working if call.working <= STALLED * line.slowest else 0
                account.delayed += anyio.current_time() - started - thinking
            restore = call.outbound.restore
            calls = tuple(replace(made, arguments=restore(made.arguments)) for made in reply.calls)
            return replace(reply, text=restore(reply.text), calls=calls)

    def _prepare(self, account: Account, chat: Chat) -> Outbound:
        model = account.model
        if not model.provider.carries_tools:
            if chat.uses_tools:
                raise InputError("tools are carried only to openai/ models; give a compatible --base-url for others")
            for name in chat.tuning:
                self.notes[f"calls whose `{name}` was left out, since only openai/ models are sent it"] += 1
        chat = replace(chat, max_tokens=min(chat.max_tokens, model.max_output_tokens))
        outbound = prepare_outbound(chat, self._spec.policy, account.scrubber)
        if (tokens := model.text_bound(outbound.chat)) > model.max_input_tokens:
            raise InputError(
                f"a request could hold {tokens:,} tokens; --max-input-tokens is {model.max_input_tokens:,}"
            )
        return outbound

    async def _in_turn(self, call: _Call) -> Reply:
        if not call.line.answered:
            async with call.line.first_call:
                if not call.line.answered:
                    return await self._with_retries(call)
        return await self._with_retries(call)

    async def _with_retries(self, call: _Call) -> Reply:
        backoff = partial(self._backoff, call)
        async for attempt in stamina.retry_context(backoff, ATTEMPTS, timeout=None, wait_initial=1, wait_max=30):
            with attempt:
                reply = await self._attempt(call)
        call.line.answered, call.line.failures = True, 0
        if reply.finish == "length":
            self.notes["replies that were cut short by --max-output-tokens or --proposer-output-tokens"] += 1
        return reply

    def _backoff(self, call: _Call, error: BaseException) -> bool | float:
        """Whether to try again, or after how many seconds."""
        if not isinstance(error, CallFailed) or error.kind in ("fatal", "rejected") or self._broken:
            return False
        self._log.warning("model call failed", case=call.account.payer.case_id, cause=str(error))
        call.failures[error.kind] += 1
        if error.kind == "no schemas":
            call.line.takes_schemas = False
            return 0.0
        doubtful = error.kind == "timeout" or (error.kind == "unreachable" and not call.line.answered)
        if doubtful and call.failures[error.kind] >= FEW_ATTEMPTS:
            return False
        return True if error.delay is None else error.delay

    async def _attempt(self, call: _Call) -> Reply:
        account, outbound = call.account, call.outbound
        if outbound.chat.schema and not call.line.takes_schemas:
            outbound = Outbound(replace(outbound.chat, schema=None), outbound.restore)
            self.notes["calls that went without a reply schema, which the endpoint refused"] += 1
        bound = account.model.bound(outbound.chat)
        async with self._in_flight:
            await self.ledger.room_for(bound)
            if self._broken:
                raise PlatformError(str(self.halt))
            try:
                hold = self.ledger.hold(bound, account.model.name, account.payer)
            except OSError as error:
                raise CallFailed("fatal", f"the ledger cannot be written: {describe(error)}") from None
            exposure, started = Exposure(), anyio.current_time()
            try:
                return await call.line.wire.send(outbound, exposure)
            except CallFailed:
                started = anyio.current_time()
                raise
            finally:
                call.working = anyio.current_time() - started
                self._settle(account, hold, exposure, outbound.chat)

    def _settle(self, account: Account, hold: Reservation, exposure: Exposure, chat: Chat) -> None:
        model, usage = account.model, exposure.usage or Usage()
        if not exposure.billable:
            charge = Charge(hold.call, Decimal(0), "unbilled")
        elif exposure.complete:
            charge = Charge(hold.call, model.cost(usage), "usage", usage.input, usage.output)
        else:
            charge = Charge(hold.call, max(hold.usd, model.cost(usage)), "unknown", usage.input, usage.output)
            self.notes["calls of unknown cost, which were charged their whole reservation"] += bool(hold.usd)
        account.add(charge)
        try:
            self.ledger.settle(hold, charge)
        except OSError as error:
            self._break(PlatformError(f"the ledger cannot be written: {describe(error)}"))
        if usage.output > chat.max_tokens and model.price.output:
            self._break(
                PlatformError(
                    f"{model.name} ignored the output limit ({usage.output:,} tokens for a limit of "
                    f"{chat.max_tokens:,}), so the cap cannot be kept; see --limit-field"
                )
            )
        elif charge.usd > hold.usd:
            cost, most = dollars(charge.usd), dollars(hold.usd)
            self._break(PlatformError(f"a call cost {cost}, above its bound of {most}, so the cap cannot be kept"))
        self.pacer.note_call(hold.usd, charge.usd, answered=exposure.answered)

    @property
    def _broken(self) -> bool:
        """Reaching the cap stops new rollouts only: a smaller call of one that has started may still fit."""
        return self.halt is not None and not isinstance(self.halt, CapReached)

    def _break(self, error: ReadproofError) -> None:
        if not self._broken:
            self._log.error("gateway halted", cause=str(error))
            self.halt = error

    @contextmanager
    def _noting_failure(self, account: Account, line: _Line) -> Iterator[None]:
        account.failure = None
        try:
            yield
        except CapReached as error:
            account.failure = error
            self.halt = self.halt or error
            raise
        except ReadproofError as error:
            account.failure = error
            line.failures += 1
            fatal = isinstance(error, CallFailed) and error.kind == "fatal"
            if fatal or not line.answered or line.failures >= HOPELESS_CALLS:
                self._break(error)
            raise
