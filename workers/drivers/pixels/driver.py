"""A driver that takes nothing from another but its picture, and gives it nothing but points and keys."""

from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from readproof.journal.screen import STILL_LOADING, Screen
from readproof.journal.steps import Click, PageAction, Point, Press, Select, Type
from readproof.workers.drivers.base import Driver
from readproof.workers.drivers.pixels.layout import lay_out

if TYPE_CHECKING:
    from readproof.workers.drivers.pixels.ocr import Reader


class PixelDriver:
    def __init__(self, hands: Driver, reader: "Reader") -> None:
        self._hands = hands
        self._reader = reader
        self._png: bytes | None = None
        self._screen = Screen("", "", "")
        self._points: dict[int, tuple[int, int]] = {}
        self.finish = hands.finish

    async def look(self) -> Screen:
        return await self._read(await self._hands.look())

    async def act(self, action: PageAction) -> Screen:
        if self._png is not None and isinstance(action, Click | Type | Select):
            if action.control not in self._points:
                return replace(self._screen, error=f"there is no control {action.control} on this screen")
            *first, action = _by_hand(action, *self._points[action.control])
            for step in first:
                await self._hands.act(step)
            if first and await self._hands.screenshot() is None:
                # A dialog has opened, which the last key must not answer.
                return await self.look()
        return await self._read(await self._hands.act(action))

    async def screenshot(self) -> bytes | None:
        return await self._hands.screenshot()

    async def _read(self, theirs: Screen) -> Screen:
        earlier, png = self._png, await self._hands.screenshot()
        if png is not None and png != earlier:
            reading = await anyio.to_thread.run_sync(self._reader.read, png, abandon_on_cancel=True)
            self._screen, self._points = lay_out(reading.words, reading.boxes)
        self._png = png
        if png is None:
            # A headless browser does not draw its own dialogs, so they are shown and answered as on a page.
            return theirs
        return replace(self._screen, note=STILL_LOADING * (STILL_LOADING in theirs.note), error=theirs.error)


def _by_hand(action: Click | Type | Select, x: int, y: int) -> list[PageAction]:
    match action:
        case Type(_, ""):
            return [Point(x, y), Press("Control+a"), Press("Delete")]
        case Type(_, text):
            return [Point(x, y, text)]
        case Select(_, option):
            # An open list goes to the option whose start is typed.
            return [Point(x, y), *map(Press, option[:40]), Press("Enter")]
    return [Point(x, y)]
