"""Starting a rollout only when the money should also finish those that have started.

This is an estimate, and only decides how the cap is used. The ledger is what keeps it.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from decimal import Decimal

import anyio

from readproof.orchestrator.gateway.budget.account import Account
from readproof.orchestrator.gateway.budget.ledger import Ledger

_MARGIN = Decimal("1.25")


class Pacer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._changed = anyio.Event()
        self._admitted = 0
        self._running: set[Account] = set()
        self._bound = Decimal(0)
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

    def note_call(self, bound: Decimal, cost: Decimal, *, answered: bool) -> None:
        if answered:
            self._bound = bound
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
        if not self._bound:
            return True
        call = self._cost_of_calls / self._calls
        each = self._cost_of_rollouts / self._rollouts * _MARGIN if self._rollouts else call * max_steps
        owed = sum(max(each - account.spent, call) for account in self._running)
        owed += each * (self._admitted - len(self._running))
        return self._ledger.spent + owed + each + self._bound <= self._ledger.cap

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
