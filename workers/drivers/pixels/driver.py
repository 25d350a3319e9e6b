"""The driver for a screen that is only a picture."""

import anyio
from msgspec.structs import replace

from readproof.journal.screen import STILL_LOADING, Screen
from readproof.journal.steps import Click, DomAction, PageAction, Point, Press, Select, Type
from readproof.workers.drivers.base import Driver
from readproof.workers.drivers.pixels.layout import lay_out
from readproof.workers.drivers.pixels.ocr import OcrReader


class PixelDriver:
    """A driver that reads another driver's screenshots with OCR, and gives that driver only points and keys."""

    def __init__(self, inner: Driver, reader: OcrReader) -> None:
        self.env: dict[str, str] = {}
        self._inner = inner
        self._reader = reader
        self._png: bytes | None = None
        self._screen = Screen("", "", "")
        self._points: dict[int, tuple[int, int]] = {}
        self.check_alive = inner.check_alive

    async def observe(self) -> Screen:
        return await self._read(await self._inner.observe())

    async def act(self, action: PageAction) -> Screen:
        if isinstance(action, DomAction):
            return replace(self._screen, error="this screen is only a picture, which does not have that action")
        if self._png is not None and isinstance(action, Click | Type | Select):
            if action.control not in self._points:
                return replace(self._screen, error=f"there is no control {action.control} on this screen")
            *first, action = _as_raw_input(action, *self._points[action.control])
            for step in first:
                await self._inner.act(step)
            if first and await self._inner.screenshot() is None:
                # A dialog has opened, which the last key must not answer.
                return await self.observe()
        return await self._read(await self._inner.act(action))

    async def screenshot(self) -> bytes | None:
        return await self._inner.screenshot()

    async def _read(self, theirs: Screen) -> Screen:
        earlier, png = self._png, await self._inner.screenshot()
        if png is not None and png != earlier:
            words, boxes = await anyio.to_thread.run_sync(self._reader.read, png, abandon_on_cancel=True)
            self._screen, self._points = lay_out(words, boxes)
        self._png = png
        if png is None:
            # A headless browser does not draw its own dialogs, so they are shown and answered as on a page.
            return theirs
        note = STILL_LOADING if STILL_LOADING in theirs.note else ""
        return replace(self._screen, note=note, error=theirs.error, blocked=theirs.blocked)


def _as_raw_input(action: Click | Type | Select, x: int, y: int) -> list[PageAction]:
    match action:
        case Type(_, ""):
            return [Point(x, y), Press("Control+a"), Press("Delete")]
        case Type(_, text):
            return [Point(x, y, text)]
        case Select(_, option):
            # An open list goes to the option whose start is typed.
            return [Point(x, y), *map(Press, option[:40]), Press("Enter")]
    return [Point(x, y)]
