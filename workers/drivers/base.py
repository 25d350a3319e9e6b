"""The seam between a rollout and the surface that it works on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from readproof.journal.screen import Screen
from readproof.journal.steps import PageAction


@dataclass(frozen=True)
class AppTarget:
    """A copy of the app. `busy` says whether it owes an answer."""

    origin: str
    entry_path: str
    busy: Callable[[], bool]

    @property
    def url(self) -> str:
        return self.origin + self.entry_path


class Driver(Protocol):
    """Each call has a deadline, and raises `PlatformError` if the surface dies or hangs."""

    async def look(self) -> Screen: ...

    async def act(self, action: PageAction) -> Screen:
        """The screen once the action has had its effect. A failed action is a screen with an `error`."""

    async def screenshot(self) -> bytes | None:
        """A PNG, or None where the surface cannot be drawn just now."""

    async def finish(self) -> None:
        """Called when the agent is done. Raises if a time limit hid that the surface had hung."""
