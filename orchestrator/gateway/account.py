"""Each caller of the gateway with what it has spent, and the pacing of new rollouts by those figures."""

import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from decimal import Decimal

import anyio

from readproof.common.errors import InputError, PlatformError, ReadproofError
from readproof.journal.ledger import Charge, Payer
from readproof.journal.outcomes import Cause
from readproof.orchestrator.gateway.budget.ledger import Ledger
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.budget.tokens import History
from readproof.orchestrator.gateway.privacy.outbound import Redactor
from readproof.orchestrator.gateway.transcript import Transcript

_MARGIN = Decimal("1.25")


class LimitReached(InputError):
    """The error for an agent that passed one of its own limits. Its rollout ends with `cause`, and is graded."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Account:
    """One rollout's or proposer's use of the gateway. `failure` is why its latest call got no usable reply."""

    def __init__(self, payer: Payer, model: Model, redactor: Redactor) -> None:
        self.payer = payer
        self.model = model
        self.token = secrets.token_urlsafe(24)
        self.redactor = redactor
        self.history = History()
        # None if nobody will read it.
        self.transcript: Transcript | None = Transcript()
        self.max_calls: int | None = None
        self.calls_made = 0
        # Once the agent has reported, what happens to its calls says nothing about the rollout.
        self.has_reported = False
        self.spent = Decimal(0)
        self.input_tokens = 0
        self.output_tokens = 0
        # The seconds lost to queues and retries.
        self.delayed = 0.0
        self.failure: ReadproofError | None = None
        self._calls: dict[anyio.CancelScope, anyio.Event] = {}
        self._closed = False

    def set_failure(self, error: ReadproofError | None) -> None:
        if not self.has_reported:
            self.failure = error

    @property
    def is_calling(self) -> bool:
        return bool(self._calls)

    def add(self, charge: Charge) -> None:
        self.spent += charge.usd
        self.input_tokens += charge.input_tokens
        self.output_tokens += charge.output_tokens

    @contextmanager
    def calling(self) -> Iterator[None]:
        if self._closed:
            raise PlatformError("the rollout is over")
        with anyio.CancelScope() as scope:
            self._calls[scope] = anyio.Event()
            try:
                yield
            finally:
                self._calls.pop(scope).set()
        if scope.cancelled_caught:
            raise PlatformError("the rollout is over")

    async def close(self) -> None:
        """End its calls and wait for their charges, so that `spent` is final."""
        self._closed = True
        calls = dict(self._calls)
        for scope in calls:
            scope.cancel()
        with anyio.CancelScope(shield=True):
            for ended in calls.values():
                await ended.wait()


class Pacer:
    """Admission control: it starts a rollout only when the money should also finish those that have started.

    This is an estimate, and only decides how the cap is used. The ledger is what enforces it.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._changed = anyio.Event()
        self._admitted = 0
        self._running: set[Account] = set()
        self._reservation = Decimal(0)
        self._calls, self._cost_of_calls = 0, Decimal(0)
        self._rollouts, self._cost_of_rollouts = 0, Decimal(0)

    @asynccontextmanager
    async def admission(self, max_steps: int, give_up: Callable[[], bool]) -> AsyncIterator[None]:
        """With nothing in flight a rollout is always admitted, so that the cap can be used to its end."""
        while self._admitted and not give_up() and not self._affordable(max_steps):
            await self._changed.wait()
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1
            self._wake()

    def note_answer(self, reservation: Decimal, cost: Decimal) -> None:
        self._reservation = reservation
        self._calls += 1
        self._cost_of_calls += cost
        self._wake()

    def note_start(self, account: Account) -> None:
        self._running.add(account)

    def note_end(self, account: Account) -> None:
        if account in self._running and account.failure is None and account.spent:
            self._rollouts += 1
            self._cost_of_rollouts += account.spent
        self._running.discard(account)

    def _affordable(self, max_steps: int) -> bool:
        # One rollout goes alone until the model has answered, so a wrong key costs one error and not many.
        if not self._calls:
            return False
        if not self._reservation:
            return True
        call = self._cost_of_calls / self._calls
        each = self._cost_of_rollouts / self._rollouts * _MARGIN if self._rollouts else call * max_steps
        owed = sum(max(each - account.spent, call) for account in self._running)
        owed += each * (self._admitted - len(self._running))
        return self._ledger.spent + owed + each + self._reservation <= self._ledger.cap

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
