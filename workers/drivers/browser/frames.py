"""Our scripts' half of the driver: calling them in a frame, and reading a page together with its frames."""

import json
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from playwright.async_api import CDPSession, Error

from readproof.common.errors import PlatformError
from readproof.journal.screen import Screen

T = TypeVar("T")

MAX_FRAMES = 10
# Where observe.js leaves room in a page's text for that of a frame.
_FRAME = "\x1d"


def _bundle(guard: str, *names: str) -> str:
    folder = files("readproof.workers.drivers.browser") / "scripts"
    parts = "\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in names)
    return f"(() => {{ if ({guard}) return;\n{parts}\n}})();"


# For the page's own world, before its scripts run.
HOOKS = _bundle("window[Symbol.for('readproof')]", "settle", "listeners")
_READING = ("text", "names", "controls", "operable", "observe", "act")
_DRIVER = _bundle("typeof readproofDriver === 'function'", *_READING)
RECORDER = _bundle("!window.readproofRecord", *_READING, "record")


class News(Struct, frozen=True):
    """What a page did while it was waited for. It is `leaving` during a navigation, and `choosing` a file."""

    loading: bool = False
    opened_tab: bool = False
    leaving: bool = False
    downloading: bool = False
    choosing: bool = False
    has_modules: bool = False
    before_load: bool = False


class _Observation(Struct, frozen=True):
    """A document's screen, with the number of `frames` in it that it could not look into."""

    screen: Screen
    news: News
    frames: int
    wants_tree: bool


class Frame:
    """An isolated world in one frame. It shares the document with the page's scripts, which cannot reach into it.

    Playwright has no call for such a world, so this goes through its DevTools session.
    """

    def __init__(self, session: CDPSession, frame_id: str, parent: "tuple[Frame, int] | None" = None) -> None:
        self._session = session
        self._id = frame_id
        self._world: int | None = None
        # The frame that shows this one, and its number there.
        self.parent = parent

    def forget(self) -> None:
        """Its document has been replaced."""
        self._world = None

    async def call(self, reply: type[T], name: str, *arguments: object) -> T:
        """Raises Playwright's error if the document goes away meanwhile."""
        call = f"globalThis.readproofDriver?.({json.dumps(name)}, {json.dumps(arguments)})"
        try:
            while self._world is None or "value" not in (answer := await self._evaluate(call)):
                world = {"frameId": self._id, "worldName": "readproof"}
                self._world = (await self._session.send("Page.createIsolatedWorld", world))["executionContextId"]
                call = _DRIVER + call
        except Error:
            self.forget()
            raise
        return msgspec.json.decode(answer["value"], type=reply)

    async def observe(self, seconds: float) -> _Observation:
        seen = await self.call(_Observation, "observe", seconds * 1000)
        if not seen.wants_tree:
            return seen
        await self._session.send("Accessibility.enable")
        await self._session.send("Accessibility.getRootAXNode", {"frameId": self._id})
        return await self.call(_Observation, "readWithTree", msgspec.to_builtins(seen.news))

    async def child(self, number: int) -> "Frame":
        element = await self._evaluate(f"readproofDriver.frame({number})")
        node = (await self._session.send("DOM.describeNode", {"objectId": element.get("objectId")}))["node"]
        return Frame(self._session, node.get("frameId", ""), (self, number))

    async def _evaluate(self, expression: str) -> dict[str, Any]:
        options = {"expression": expression, "contextId": self._world, "awaitPromise": True, "userGesture": True}
        answer = await self._session.send("Runtime.evaluate", options)
        if "exceptionDetails" in answer:
            thrown = answer["result"].get("description", "").partition("\n")[0]
            raise PlatformError(f"the page could not be read: {thrown}")
        result: dict[str, Any] = answer["result"]
        return result


@dataclass(frozen=True)
class Reading:
    """A page's screen. For each of its controls, `places` has the frame that holds it and its number there."""

    screen: Screen
    news: News
    frames: list[Frame]
    places: list[tuple[Frame, int]]


async def read(frame: Frame, seconds: float, room: int = MAX_FRAMES) -> Reading:
    """Wait up to `seconds` for each frame to settle. The controls of frames of other origins follow the page's own."""
    seen = await frame.observe(seconds)
    screen, news, frames = seen.screen, seen.news, [frame]
    places = [(frame, control.index) for control in screen.controls]
    for number in range(seen.frames):
        text = "(A frame here could not be read.)"
        # It may be loading its next page, or be gone.
        with suppress(Error):
            if (left := room - len(frames)) >= 0:
                inner = await read(await frame.child(number), seconds, left)
                failed = inner.screen.url.startswith("chrome-error:")
                text = "(A frame here could not be loaded.)" if failed else inner.screen.text
                added = [] if failed else [replace(c, index=len(places) + c.index) for c in inner.screen.controls]
                screen = replace(screen, controls=(*screen.controls, *added), note=screen.note or inner.screen.note)
                news = News(*map(max, *map(msgspec.structs.astuple, (news, inner.news))))
                frames, places = frames + inner.frames, places + inner.places[: len(added)]
        screen = replace(screen, text=screen.text.replace(_FRAME, text, 1))
    return Reading(screen, news, frames, places)
