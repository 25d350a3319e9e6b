"""Waiting for the modules that a page imports as it goes. No script in the page can see those load."""

from collections.abc import Callable

import anyio
from playwright.async_api import Request

LOAD_SECONDS = 5
_FIRST_SECONDS = 1


class Modules:
    """One context's scripts that are on their way. Watching costs time for each request, so it starts when needed."""

    def __init__(
        self, listen: Callable[[str, Callable[[Request], None]], None], app_is_busy: Callable[[], bool]
    ) -> None:
        self._listen = listen
        self._app_is_busy = app_is_busy
        self._watching = False
        self._began = False
        self._loading: set[Request] = set()

    async def wait(self) -> bool:
        """Whether any may have run since this was last asked."""
        if not self._watching:
            self._watching = True
            self._listen("request", self._on_request)
            self._listen("requestfinished", lambda request: self._loading.discard(request))
            self._listen("requestfailed", lambda request: self._loading.discard(request))
            # Of one that began before now, only the app can tell.
            await _while(self._app_is_busy, _FIRST_SECONDS)
            return True
        await _while(lambda: bool(self._loading), LOAD_SECONDS)
        began, self._began, self._loading = self._began, False, set()
        return began

    def _on_request(self, request: Request) -> None:
        if request.resource_type == "script":
            self._began = True
            self._loading.add(request)


async def _while(condition: Callable[[], bool], seconds: float) -> None:
    with anyio.move_on_after(seconds):
        while condition():  # noqa: ASYNC110
            await anyio.sleep(0.01)
