"""The seam between a rollout and wherever app copies come from."""

from typing import Protocol

from msgspec import Struct

from readproof.scorer.judging.case import Scalar
from readproof.scorer.stores.kinds import Store

HOST = "127.0.0.1"
START_SECONDS = 60


class Order(Struct, frozen=True):
    """What one copy is made from. `origin` is the address at which the browser will see it."""

    setup: dict[str, Scalar]
    credential_digest: str
    origin: str = ""


class AppCopy(Protocol):
    address: tuple[str, int]
    entry_path: str
    stores: tuple[Store, ...]

    def failure(self) -> str | None:
        """Why it has stopped serving, if it has and its stores would not show that."""

    async def destroy(self) -> str | None:
        """Never raises, and runs even under cancellation. Returns why the copy may still be there."""


class Sandbox(Protocol):
    async def start(self, order: Order) -> AppCopy:
        """A copy that nobody has used. If this fails or is cancelled, nothing of it is left."""
