"""The seam between a rollout and wherever app copies come from."""

from typing import Protocol

from readproof.scorer.judging.case import Scalar
from readproof.scorer.reward.protocol import HttpStore

HOST = "127.0.0.1"
START_SECONDS = 60


class AppCopy(Protocol):
    address: tuple[str, int]
    entry_path: str
    store: HttpStore

    async def destroy(self) -> str | None:
        """Never raises, and runs even under cancellation. Returns why the copy may still be there."""


class Sandbox(Protocol):
    async def start(self, setup: dict[str, Scalar], credential_digest: str) -> AppCopy:
        """A copy that nobody has used. If this fails or is cancelled, nothing of it is left."""
