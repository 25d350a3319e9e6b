"""Carrying a model call for an account, and deciding what its failure means for the rollout and for the run."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

import anyio
from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import InputError, PlatformError, ReadproofError
from readproof.journal.calls import ModelCall
from readproof.journal.ledger import Payer, Price
from readproof.orchestrator.gateway.account import Account, LimitReached, Pacer
from readproof.orchestrator.gateway.budget.ledger import CapReached, Ledger
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.client import Exchange
from readproof.orchestrator.gateway.dialects.base import Declined, Request
from readproof.orchestrator.gateway.dialects.chat import Chat, Message, Reply, Usage
from readproof.orchestrator.gateway.dialects.documents import Json
from readproof.orchestrator.gateway.failures import CallFailed
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, Redactor
from readproof.orchestrator.gateway.privacy.stream import StreamRestorer
from readproof.orchestrator.gateway.request import Notes, prepare
from readproof.orchestrator.gateway.upstream import Call, Upstream

MAX_FAILED_CALLS = 3
MAX_EMPTY_REPLIES = 3
# A call with no more room for a reply than this only asks whether the model is there.
PROBE_TOKENS = 16

Emit = Callable[[Json], None]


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
    # Those that came from a price list, which go into the ledger too.
    prices: dict[str, Price] = field(default_factory=dict)


class Gateway:
    """The proxy that every model call goes through. It scrubs the request, reserves its cost, sends it and retries."""

    def __init__(self, spec: GatewaySpec, ledger: Ledger, log: FilteringBoundLogger) -> None:
        self._spec = spec
        self.log = log
        self.in_flight = anyio.Semaphore(spec.max_calls, fast_acquire=True)
        self.ledger = ledger
        self.pacer = Pacer(ledger)
        self.accounts: dict[str, Account] = {}
        # Why no new rollout should start.
        self.halt: ReadproofError | None = None
        self.notes = Notes()
        self.url = ""
        self._upstreams = {m: Upstream(m, self, spec.call_timeout, spec.backoff_seconds) for m in spec.models}

    def allow(self, usd: Decimal) -> None:
        """Limit spending to a part of the cap, or give the rest back."""
        self.ledger.cap = min(usd, self._spec.cap)
        if isinstance(self.halt, CapReached):
            self.halt = None

    @property
    def stopped_by(self) -> ReadproofError | None:
        """Reaching the cap stops new rollouts only: a smaller call of one that has started may still fit."""
        return None if isinstance(self.halt, CapReached) else self.halt

    def stop(self, error: ReadproofError) -> None:
        if not self.stopped_by:
            self.log.error("gateway halted", cause=str(error))
            self.halt = error

    def open_account(self, payer: Payer, model: Model) -> Account:
        account = Account(payer, model, Redactor(self._spec.policy))
        self.accounts[account.token] = account
        return account

    def declare_sensitive(self, account: Account, values: Sequence[str]) -> None:
        account.redactor.declare(values)

    async def close_account(self, account: Account) -> None:
        """An agent may cope with a refusal or a cut stream, so those count only if its last call ended in one."""
        if self.accounts.pop(account.token, None) is None:
            return
        upstream = self._upstreams[account.model]
        unanswered = account.is_calling and not upstream.answered and not account.has_reported
        await account.close()
        if unanswered:
            account.failure = PlatformError(f"{account.model.name} had not answered once when the rollout ended")
            self.stop(account.failure)
        elif isinstance(error := account.failure, CallFailed) and error.kind in ("rejected", "cut"):
            self._count_failure(upstream, error)
        elif isinstance(error, InputError) and not isinstance(error, LimitReached):
            self.stop(error)

    async def close(self) -> None:
        for account in list(self.accounts.values()):
            await self.close_account(account)
        for upstream in self._upstreams.values():
            await upstream.client.close()

    async def call(self, account: Account, chat: Chat) -> Reply:
        dialect = account.model.dialect
        with self.attending(account):
            outbound = prepare(account, Request(type(dialect), dialect.body(chat)), self.notes, chat.max_tokens)
            return (await self._carry(Call(account, outbound)))[1]

    async def relay(self, account: Account, request: Request, emit: Emit) -> Json:
        """The answer to an agent's request, in its own dialect. If it asks for a stream, `emit` is given the events.

        Call it within `attending`.
        """
        spoken = request.dialect(account.model.dialect.model)
        call, restorer = None, StreamRestorer(spoken, account.redactor)
        record = partial(_record, account, spoken.messages(request.body), time.time())
        try:
            call = Call(account, prepare(account, request, self.notes))
            is_translated = call.outbound.request.dialect is not request.dialect
            if request.stream and not is_translated:
                call.on_event = partial(_pass_on, restorer, emit)
            answer, reply = await self._carry(call)
        except Declined:
            raise
        except BaseException as error:
            record(call, Reply("", "stop"), str(error) if isinstance(error, Exception) else "the rollout ended first")
            raise
        record(call, reply, "")
        answer = spoken.answer(reply) if is_translated else answer
        if call.on_event and call.exchange.events:
            for event in call.exchange.events[call.passed_on :]:
                if not spoken.is_unasked(event, request.body):
                    call.on_event(event)
            rest = restorer.finish()
        else:
            rest = spoken.events(answer) if request.stream else iter(())
        for event in rest:
            emit(event)
        return answer

    async def count_tokens(self, account: Account, request: Request) -> Json:
        """The provider's count, which is free, or else our estimate."""
        outbound, exchange = prepare(account, request, Notes()), Exchange()
        if request.dialect.provider == account.model.dialect.provider and not self.stopped_by:
            with account.calling(), suppress(CallFailed):
                async with self.in_flight:
                    await self._upstreams[account.model].client.send(outbound, exchange)
                return exchange.answer
        return outbound.dialect.token_count(account.history.count(outbound.size))

    @contextmanager
    def attending(self, account: Account) -> Iterator[None]:
        """The block in which one call is made. It ends with the account, and records why the call failed."""
        with account.calling():
            account.set_failure(None)
            try:
                yield
            except ReadproofError as error:
                account.set_failure(self._judged(account, error))
                raise

    async def _carry(self, call: Call) -> tuple[Json, Reply]:
        """The provider's answer and the reply in it, with the real values."""
        account, upstream = call.account, self._upstreams[call.account.model]
        if account.max_calls is not None and account.calls_made >= account.max_calls:
            message = f"the limit of {account.max_calls:,} model calls was reached (--max-rollout-calls)"
            raise LimitReached("step_limit", message)
        account.calls_made += 1
        await upstream.send(call)
        account.redactor.remember_thinking(call.exchange.answer)
        answer = account.redactor.inbound(call.exchange.answer)
        reply = replace(call.outbound.dialect.reply(answer) or Reply("", "stop"), usage=call.exchange.usage)
        if (limit := call.outbound.worst.output) > PROBE_TOKENS:
            self._check_length(account, upstream, reply, limit)
        return answer, reply

    def _check_length(self, account: Account, upstream: Upstream, reply: Reply, limit: int) -> None:
        model = account.model
        flag = "--max-output-tokens" if account.payer.case_id else "--max-output-tokens or --proposer-output-tokens"
        flag = flag if limit == model.max_output_tokens else "the agent's own output limit"
        is_cut_short = reply.finish == "length" or (reply.usage.output >= limit and not reply.text and not reply.calls)
        if is_cut_short:
            self.notes[f"replies that were cut short by {flag}"] += 1
        if not is_cut_short or reply.text.strip() or reply.calls:
            upstream.empty_replies = 0
            return
        error = PlatformError(
            f"{model.name} used all of its {limit:,} output tokens before it said anything, as a reasoning model can; "
            f"raise {flag}, or lower --reasoning-effort"
        )
        account.set_failure(error)
        upstream.empty_replies += 1
        if upstream.empty_replies >= MAX_EMPTY_REPLIES:
            self.stop(error)

    def _judged(self, account: Account, error: ReadproofError) -> ReadproofError:
        """Stop the run if a failure calls for that. Returns the failure as it counts for the rollout."""
        kind = error.kind if isinstance(error, CallFailed) else None
        if isinstance(error, CapReached):
            self.halt = self.halt or error
        elif kind == "fatal":
            self.stop(error)
        elif kind in ("busy", "timeout", "unreachable"):
            self._count_failure(self._upstreams[account.model], error)
        elif kind == "too large":
            self.notes["calls that were too large for the model"] += 1
            return LimitReached("agent_crash", str(error))
        elif isinstance(error, LimitReached):
            flag = "--max-rollout-calls" if error.cause == "step_limit" else "--max-input-tokens"
            self.notes[f"calls that {flag} refused"] += 1
        elif isinstance(error, InputError) and not isinstance(error, Declined):
            self.notes[f"calls that were not sent, because {error}"] += 1
        return error

    def _count_failure(self, upstream: Upstream, error: ReadproofError) -> None:
        upstream.failures += 1
        if not upstream.answered or upstream.failures >= MAX_FAILED_CALLS:
            self.stop(error)


def _pass_on(restorer: StreamRestorer, emit: Emit, event: Json) -> None:
    for ready in restorer.push(event):
        emit(ready)


def _record(
    account: Account, messages: Iterable[Message], started_at: float, call: Call | None, reply: Reply, error: str
) -> None:
    if account.transcript is None:
        return
    usage = call.exchange.usage if call else Usage()
    made = ModelCall(
        account.model.name,
        account.transcript.new_in(messages),
        reply.text,
        reply.reasoning,
        reply.calls,
        input_tokens=usage.input,
        cached_tokens=usage.cache_read,
        output_tokens=usage.output,
        cost_usd=float(call.cost) if call else 0.0,
        started_at=started_at,
        elapsed_ms=round((time.time() - started_at) * 1000),
        error=error,
    )
    account.transcript.add(made)
