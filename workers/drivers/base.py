"""The Driver interface, between an episode and the screen that it works on."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from anyio.abc import SocketListener

from readproof.common.errors import PlatformError
from readproof.journal.screen import Screen
from readproof.journal.steps import PageAction
from readproof.workers.confinement.place import UNCONFINED, Place


class PassingFault(PlatformError):
    """A fault that spoils one rollout, and is no reason to replace its worker or its instance."""


@dataclass(frozen=True)
class AppTarget:
    """The address of an app instance, as a driver sees it. `busy` says whether the app owes an answer.

    A driver that starts programs for this rollout alone starts them in `place`.
    """

    origin: str
    entry_path: str
    busy: Callable[[], bool]
    place: Place = UNCONFINED
    # The task's files, by name.
    files: Mapping[str, bytes] = field(default_factory=dict)
    # If it is set, a browser records a trace, and hands that over as it closes.
    keep_trace: Callable[[bytes], None] | None = None
    # The SOCKS proxy that leads the app's `aliases`, patterns of HOST:PORT, to the instance. It refuses all else.
    proxy: str = ""
    aliases: tuple[str, ...] = ()
    # The origin at which a browser starts, if that is among the aliases.
    home: str = ""
    # Has that proxy answer at another port for a time. The app's own address is then among the aliases.
    serve_proxy: Callable[[SocketListener], AbstractAsyncContextManager[None]] | None = None

    @property
    def url(self) -> str:
        return self.origin + self.entry_path

    @property
    def first_page(self) -> str:
        return (self.home or self.origin) + self.entry_path

    @property
    def direct_origin(self) -> str | None:
        """The origin, unless that is a staging server's own, which must be reached through the proxy."""
        return None if self.origin == self.home else self.origin

    @property
    def is_tls(self) -> bool:
        """The proxy then checks the server's certificate, and shows the browser a made-up one."""
        return self.home.startswith("https:")


class Driver(Protocol):
    """One screen to observe and act on. Each call has a deadline, and raises `PlatformError` on a crash or a hang."""

    @property
    def env(self) -> Mapping[str, str]:
        """The variables with which another program can drive this screen. Empty if it cannot."""

    async def observe(self) -> Screen: ...

    async def act(self, action: PageAction) -> Screen:
        """The screen once the action has had its effect. A failed action is a screen with an `error`."""

    async def screenshot(self) -> bytes | None:
        """A PNG, or None where the screen cannot be drawn just now."""

    async def check_alive(self) -> None:
        """Raises if the screen has died, or if a time limit hid that it had hung."""


# Opens a driver on an instance. That driver sees nothing that another has done.
Surface = Callable[[AppTarget], AbstractAsyncContextManager[Driver]]
