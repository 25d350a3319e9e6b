"""What each step of a rollout cost, and whether it was money or a fault at the gateway that ended it."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from readproof.journal.calls import ModelCall
from readproof.journal.ledger import Payer
from readproof.journal.meta import Limits
from readproof.journal.outcomes import Termination
from readproof.journal.steps import Done, Step
from readproof.orchestrator.gateway.account import LimitReached
from readproof.orchestrator.gateway.budget.ledger import CapReached
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.workers.agents.base import GatewayAccess

# A rollout that lost more than this share of its time to our queues and retries was not given a fair try.
_FAIR_DELAY = 0.1


class Meter:
    """One rollout's account at the gateway. If it `keeps_calls`, they can be taken for the journal."""

    def __init__(self, gateway: Gateway, model: Model, payer: Payer, *, keeps_calls: bool = True) -> None:
        self._gateway = gateway
        self._account = gateway.open_account(payer, model)
        self._account.max_calls = model.max_rollout_calls
        if not keeps_calls:
            self._account.transcript = None
        self._recorded = (Decimal(0), 0, 0)
        self.access = GatewayAccess(gateway.url, self._account.token)
        gateway.pacer.note_start(self._account)

    def declare_sensitive(self, values: Sequence[str]) -> None:
        self._gateway.declare_sensitive(self._account, values)

    def take_calls(self) -> list[ModelCall]:
        """The calls that have ended since this was last asked."""
        return self._account.transcript.take() if self._account.transcript else []

    def priced(self, step: Step) -> Step:
        account = self._account
        account.has_reported |= isinstance(step.action, Done) and not step.refused
        usd, taken, made = self._recorded
        self._recorded = (account.spent, account.input_tokens, account.output_tokens)
        return replace(
            step,
            cost_usd=float(account.spent - usd),
            input_tokens=account.input_tokens - taken,
            output_tokens=account.output_tokens - made,
        )

    async def close(self, termination: Termination, limits: Limits) -> tuple[Termination, float]:
        """The gateway's word on why a rollout ended outranks the agent's, which may hide or misname an error."""
        account = self._account
        await self._gateway.close_account(account)
        self._gateway.pacer.note_end(account)
        if isinstance(account.failure, LimitReached):
            termination = Termination(account.failure.cause, termination.said, str(account.failure))
        elif account.failure is not None:
            termination = Termination(
                "budget" if isinstance(account.failure, CapReached) else "platform",
                termination.said,
                str(account.failure),
            )
        elif termination.cause == "time_limit" and account.delayed > _FAIR_DELAY * limits.max_seconds:
            detail = (
                f"{termination.detail}, {account.delayed:.0f} of them spent on queued, retried or stalled model calls"
            )
            termination = Termination("platform", termination.said, detail)
        return termination, float(account.spent)
