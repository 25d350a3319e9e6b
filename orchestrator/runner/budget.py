"""The limits on money, time and rollouts, and how a search divides them between exploring and the held-out runs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Literal

import anyio

from readproof.common.errors import InputError, PlatformError
from readproof.journal.ledger import read_ledger
from readproof.orchestrator.gateway.budget.ledger import CapReached
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.gateway import Gateway

EXPLORING_SHARE = 0.6
# The ledger's name for model calls that no rollout makes.
PROPOSING = "proposing and selecting"
# A held-out rollout may cost or take this many times what a training rollout did.
_MARGIN = 1.25


class Halted(PlatformError):
    """The error for a batch of rollouts or a model call that was cut short. `kind` says by what."""

    def __init__(self, kind: Literal["money", "time", "rollouts", "stop", "fault"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


def rollouts_to_explore(limit: int | None, one_round: int, held_out: int, *, held_out_is_fixed: bool) -> float:
    """The part of --max-rollouts for training cases. A limit that leaves no whole round is refused."""
    if limit is None:
        return math.inf
    if limit < one_round + held_out:
        raise InputError(
            f"--max-rollouts {limit} is too few: one round takes at least {one_round} and the held-out runs "
            f"{held_out}; give at least {one_round + held_out}, or lower --k, --held-out or the number of tasks"
        )
    if held_out_is_fixed:
        return limit - held_out
    return min(limit - held_out, max(one_round, int(limit * EXPLORING_SHARE)))


class Budget:
    """The money, time and rollouts that a search or a repair may still use.

    It is also their runs' `Stop`, which `is_set` when the time is up or the user has asked. The gateway enforces
    the limit on money. `rollouts_used` includes those that a resume finds on disk, so that it decides the same.
    """

    def __init__(self, stop: anyio.Event, gateway: Gateway | None, hours: float | None, rollouts: int | None) -> None:
        self.rollouts_used = 0
        self._rollouts: float = rollouts or math.inf
        self._seconds = hours * 3600 if hours else math.inf
        self._started = anyio.current_time()
        self._gateway = gateway
        self._stop = stop

    @property
    def spent_usd(self) -> float | None:
        return float(self._gateway.ledger.spent) if self._gateway else None

    @property
    def rollouts_left(self) -> float:
        return self._rollouts - self.rollouts_used

    @property
    def seconds_left(self) -> float:
        return self._started + self._seconds - anyio.current_time()

    def take_rollouts(self, count: int) -> None:
        self.require_rollouts(self.rollouts_used + count)
        self.rollouts_used += count

    def require_rollouts(self, total: int) -> None:
        if total > self._rollouts:
            raise Halted("rollouts", f"the limit of {self._rollouts} rollouts is reached (--max-rollouts)")

    def is_set(self) -> bool:
        return self._stop.is_set() or self.seconds_left <= 0

    def halted(self, cause: str) -> Halted:
        """The error for work that was cut short. It names the limit that was reached, or else `cause`."""
        if self._stop.is_set():
            return Halted("stop", "it was asked to stop")
        if self._gateway and (error := self._gateway.halt):
            return Halted("money" if isinstance(error, CapReached) else "fault", str(error))
        return Halted("time", "--max-hours is used up") if self.is_set() else Halted("fault", cause)

    @contextmanager
    def exploring(self, rollouts: float, agent: Model | None) -> Iterator[None]:
        """Lower the limits, to leave the rest for the held-out runs. Those need money only if the agent has a price."""
        whole = self._rollouts, self._seconds
        self._rollouts, self._seconds = rollouts, self._seconds * EXPLORING_SHARE
        cap = self._gateway.ledger.cap if self._gateway else Decimal(0)
        if self._gateway and agent and (agent.price.input or agent.price.output):
            self._gateway.allow(cap * Decimal(str(EXPLORING_SHARE)))
        try:
            yield
        finally:
            self._rollouts, self._seconds = whole
            if self._gateway:
                self._gateway.allow(cap)

    def affordable_rollouts(self, agent: Model | None, ledger: Path, paid_for: int, timed: int) -> float:
        """How many more rollouts the money and the time allow, at the cost and pace of those so far.

        The ledger covers `paid_for` rollouts over all resumes, and the clock covers `timed` since this start.
        """
        limits = [math.inf]
        if agent and self._gateway:
            totals = read_ledger(ledger)
            if each := float(totals.spent - totals.by_task[PROPOSING]) / max(1, paid_for):
                # The last call is sent only if its whole reservation fits.
                left = self._gateway.ledger.cap - totals.spent - agent.max_cost(8_000, agent.max_output_tokens)
                limits.append(float(left) / (each * _MARGIN))
        if timed:
            elapsed = anyio.current_time() - self._started
            limits.append((self._seconds - elapsed) / (elapsed / timed * _MARGIN))
        return min(limits)
