"""One caller's use of the gateway: a rollout's, or a proposer's."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

import anyio

from readproof.common.errors import PlatformError, ReadproofError
from readproof.journal.ledger import Charge, Payer
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.privacy.outbound import Scrubber


class Account:
    """`failure` is why its latest call got no reply. `delayed` is the seconds lost to queues and retries."""

    def __init__(self, payer: Payer, model: Model) -> None:
        self.payer = payer
        self.model = model
        self.token = secrets.token_urlsafe(24)
        self.scrubber: Scrubber | None = None
        self.spent = Decimal(0)
        self.input_tokens = 0
        self.output_tokens = 0
        self.delayed = 0.0
        self.failure: ReadproofError | None = None
        self._calls: dict[anyio.CancelScope, anyio.Event] = {}
        self._closed = False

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
