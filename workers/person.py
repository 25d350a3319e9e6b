"""The client of an episode for a person, who does a task once so that it can be recorded."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import anyio
from msgspec import msgpack
from msgspec.structs import replace

from readproof.common.rpc import Send
from readproof.journal.outcomes import Termination
from readproof.journal.steps import Type
from readproof.workers.context import WorkerContext
from readproof.workers.drivers.base import AppTarget, Driver
from readproof.workers.drivers.browser.gestures import File, Gesture
from readproof.workers.drivers.browser.recorder import RecordingBrowser
from readproof.workers.episode import Episode
from readproof.workers.protocol import Person, PersonActed

_POLL_SECONDS = 0.1


class RecordedPerson:
    """A person at a browser. What they do is passed on as it happens, until they close it or are said to be done."""

    _browser: RecordingBrowser

    def __init__(self, person: Person, context: WorkerContext, send: Send) -> None:
        self._person = person
        self._context = context
        self._send = send

    @asynccontextmanager
    async def surface(self, target: AppTarget) -> AsyncIterator[Driver]:
        assert self._context.recording_surface
        async with self._context.recording_surface(self._person, target) as self._browser:
            # The episode only asks whether it is alive, since it is never given a step.
            yield cast(Driver, self._browser)

    async def run(self, episode: Episode) -> Termination:
        browser, is_done = self._browser, False
        while True:
            is_last = is_done or browser.is_closed
            acted = PersonActed([_masked(one, episode) for one in browser.take()], sorted(browser.blocked))
            is_done = msgpack.decode(await self._send(acted), type=bool)
            if is_last:
                return Termination("reported", "saved")
            await anyio.sleep(_POLL_SECONDS)


def _masked(done: Gesture | File, episode: Episode) -> Gesture | File:
    """A password that is not a declared secret stays as it is, since it has to be typed again."""
    if isinstance(done, File):
        return done
    action = replace(done.action, text=episode.mask.text(done.action.text)) if isinstance(done.action, Type) else None
    return replace(done, screen=episode.mask.screen(done.screen), action=action or done.action)
