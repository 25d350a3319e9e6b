"""One tab: reading it, and carrying out an action in it with the mouse and the keyboard."""

import mimetypes
import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal

import anyio
from msgspec import Struct
from playwright.async_api import CDPSession, Error, FileChooser, Page, Route

from readproof.common.errors import innermost
from readproof.journal import steps
from readproof.journal.screen import Control, clip
from readproof.workers.drivers.browser.frames import Frame, Reading, read
from readproof.workers.drivers.browser.keyboard import SELECT_ALL, Keyboard
from readproof.workers.drivers.keys import Chord

WAIT_SECONDS = 3
MOVE_SECONDS = 10
_DRAG_STEPS = 8
_SEARCH_POLL_SECONDS = 0.2
_FRAME_SECONDS = 0.05


class Refused(Exception):
    """The reason why an action was not carried out, which the agent is told."""


class _Point(Struct, frozen=True):
    """A place in a frame, in pixels from its top left corner."""

    x: float = 0
    y: float = 0


class _Answer(_Point, frozen=True):
    """The page's answer when it is asked to get an action ready: where to click, or why not.

    It is `done` if no input is needed. With an error, `near` is a place where the pointer may bring the control out.
    """

    error: str = ""
    near: _Point | None = None
    done: bool = False
    field: Literal["input", "textarea", "editor", "code"] = "input"
    hears_keys: bool = False


class Tab:
    """A page, with the frames and the controls of its last screen."""

    _session: CDPSession
    _top: Frame | None = None
    _reading: Reading | None = None
    _acted_in: Frame | None = None

    def __init__(self, page: Page) -> None:
        self.page = page
        self.crashed = False
        self._reloading = False
        self._keyboard = Keyboard(page)
        self._choosers: list[FileChooser] = []
        self._chooser_opened = anyio.Event()
        # Also between two rollouts, when no driver listens.
        page.on("crash", lambda page: setattr(self, "crashed", True))

    def note_navigation(self) -> None:
        if self._top:
            self._top.forget()

    def note_chooser(self, chooser: FileChooser) -> None:
        self._choosers.append(chooser)
        self._chooser_opened.set()

    async def read(self, seconds: float) -> Reading:
        top = await self._attach()
        await self._keyboard.release()
        self._reading = await read(top, seconds)
        frame, self._acted_in = self._acted_in, None
        news = self._reading.news
        if news.choosing:
            # Playwright tells of it late, and it must not be taken for the next action's.
            with anyio.move_on_after(min(seconds, WAIT_SECONDS)):
                await self._chooser_opened.wait()
        if frame and frame.parent and not (news.leaving or news.opened_tab or news.downloading):
            # What was done in a frame can change the page around it, which was read first.
            self._reading = await read(top, seconds)
        return self._reading

    async def perform(self, action: steps.PageAction, files: Mapping[str, bytes]) -> None:
        """Raises `Refused`. Going back and reloading have methods of their own."""
        self._choosers, self._chooser_opened = [], anyio.Event()
        await self._end_reload()
        mouse = self.page.mouse
        match action:
            case steps.Click(control) | steps.Download(control):
                await mouse.click(*await self._aim("click", control))
            case steps.DoubleClick(control):
                await mouse.dblclick(*await self._aim("click", control))
            case steps.RightClick(control):
                await mouse.click(*await self._aim("reach", control), button="right")
            case steps.Hover(control):
                await self._move(*await self._aim("reach", control))
            case steps.Drag(control, to):
                await self._drag(control, to)
            case steps.Type(control, text):
                await self._type(control, text)
            case steps.Select(control, option):
                await self._select(control, option)
            case steps.Upload(control, name):
                await self._upload(control, name, files)
            case steps.Press(key):
                with _refusing_bad_values():
                    await self._keyboard.press(Chord.parse(key))
            case steps.Point():
                await self._point(action)
            case steps.Scroll(direction):
                await self._scroll(direction)
            case steps.Wait() if self._top:
                # A navigation is one of the changes waited for.
                with anyio.move_on_after(WAIT_SECONDS), suppress(Error):
                    await self._top.call(_Answer, "wait")

    async def screenshot(self) -> bytes:
        """Playwright's own first waits for fonts and hides the caret in every frame, which takes twice as long."""
        await self._attach()
        return b64decode((await self._session.send("Page.captureScreenshot", {"optimizeForSpeed": True}))["data"])

    async def go_back(self) -> bool:
        """False if there is no earlier page."""
        await self._end_reload()
        history = await self._session.send("Page.getNavigationHistory")
        if (here := history["currentIndex"]) < 1 or history["entries"][here - 1]["url"] == "about:blank":
            return False
        with suppress(Error):
            await self.page.go_back(wait_until="commit", timeout=MOVE_SECONDS * 1000)
        return True

    async def reload(self, on_form: Callable[[], None] | None) -> None:
        """With `on_form`, a form is not sent again. A person would be asked first, and a driven browser is not."""

        async def unless_form(route: Route) -> None:
            if on_form and route.request.is_navigation_request() and route.request.method == "POST":
                on_form()
                await route.abort("aborted")
            else:
                await route.continue_()

        await self._end_reload()
        self._reloading = True
        await self.page.route(re.compile(""), unless_form)
        with suppress(Error):
            await self.page.reload(wait_until="commit", timeout=MOVE_SECONDS * 1000)

    async def clear(self) -> bool:
        """Leave the page, and forget all that a site at another address could see of it. False if it may still run."""
        await self._attach()
        send = self._session.send
        process = await send("Runtime.getIsolateId")
        await self.page.goto("about:blank", wait_until="commit")
        # Chromium does not wait for a page that it leaves behind in another process, which can go on setting cookies.
        if await send("Runtime.getIsolateId") != process:
            return False
        self.note_navigation()
        self._reading = self._acted_in = None
        async with anyio.create_task_group() as tasks:
            # Off the page, or the next one would start with something under the pointer.
            tasks.start_soon(self._move, -1, -1)
            tasks.start_soon(send, "Runtime.evaluate", {"expression": "window.name = ''"})
            # Cookies belong to a host, whatever its port.
            for method in ("Network.clearBrowserCookies", "Network.clearBrowserCache", "Page.resetNavigationHistory"):
                tasks.start_soon(send, method)
        return True

    async def _end_reload(self) -> None:
        """Only at the next action, since the page's own question about leaving can put a reload off."""
        if self._reloading:
            self._reloading = False
            await self.page.unroute_all(behavior="ignoreErrors")

    async def _attach(self) -> Frame:
        if self._top is None:
            self._session = session = await self.page.context.new_cdp_session(self.page)
            self._top = Frame(session, (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"])
        return self._top

    async def _ask(self, command: str, control: int, *arguments: object) -> tuple[Frame, _Answer]:
        if not (self._reading and (named := self._reading.screen.control(control))):
            raise Refused(f"there is no control {control} on this screen")
        frame, number = self._reading.places[control - 1]
        self._acted_in = frame
        answer = await frame.call(_Answer, command, number, *arguments)
        if answer.near and not frame.parent:
            await self._move(answer.near.x, answer.near.y)
            answer = await frame.call(_Answer, command, number, *arguments)
        if answer.error:
            raise Refused(f"{named.description} {answer.error}")
        return frame, answer

    async def _aim(self, command: str, control: int) -> tuple[float, float]:
        """Where the mouse reaches the control. Only we can take a point out of a frame of another origin."""
        for scroll in (False, True):
            frame, point = await self._ask(command, control, {"scroll": scroll})
            while frame.parent and not point.error:
                frame, number = frame.parent
                point = await frame.call(_Answer, "through", number, point.x, point.y)
            if not point.error:
                return point.x, point.y
        raise Refused(f"the frame of control {control} {point.error}")

    async def _move(self, x: float, y: float, steps: int = 1) -> None:
        """A page is handed a move with its next frame, or with the next key. It may draw no frames."""

        async def nudge() -> None:
            with suppress(Error):
                while True:
                    await anyio.sleep(_FRAME_SECONDS)
                    await self._session.send("Input.dispatchKeyEvent", {"type": "char", "text": ""})

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(nudge)
                await self.page.mouse.move(x, y, steps=steps)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise innermost(group) from None

    async def _drag(self, control: int, to: int) -> None:
        """In small moves, since most pages start a drag only once the pointer has gone some way."""
        mouse = self.page.mouse
        await self._aim("reach", to)
        x, y = await self._aim("reach", control)
        await self._move(x, y)
        await mouse.down()
        try:
            await self._move(x + 6, y + 6, steps=2)
            await self._move(*await self._aim("reach", to), steps=_DRAG_STEPS)
        except Refused:
            # What is being dragged may now cover its target.
            await self._move(x, y)
            await mouse.up()
            raise
        await mouse.up()

    async def _type(self, control: int, text: str) -> None:
        _, answer = await self._ask("type", control, text)
        if answer.done:
            return
        if answer.field != "code":
            await self._keyboard.replace_text(text, answer.field, hears_keys=answer.hears_keys)
            return
        # Typed, code would be indented again and have its brackets closed twice.
        await self._keyboard.clear()
        if text and not (await self._ask("paste", control, text))[1].done:
            await self.page.keyboard.insert_text(text)

    async def _select(self, control: int, option: str) -> None:
        """A dropdown that a script draws is opened, searched if the option is not in sight, and clicked in."""
        frame, answer = await self._ask("select", control, option)
        if answer.done or not self._reading:
            return
        before = self._reading.screen
        dropdown, of_other_lists = before.controls[control - 1], set()
        if "expanded" not in dropdown.state:
            of_other_lists = {one.name for one in before.controls if one.role == "option"}
            await self.page.mouse.click(*await self._aim("click", control))

        async def matches() -> list[Control]:
            controls = (await self.read(MOVE_SECONDS)).screen.controls
            offered = [one for one in controls if one.role == "option" and one.name not in of_other_lists]
            exact = [one for one in offered if one.name == option.strip()]
            return exact or [one for one in offered if one.name.casefold() == option.strip().casefold()]

        if not (found := await matches()) and (await frame.call(_Answer, "search")).done:
            await self._keyboard.replace_text(option, "input", hears_keys=True)
            found = await matches()
            # Results can come after the page has seemed still, as when each key cancels the search before it.
            with anyio.move_on_after(WAIT_SECONDS):
                while not found:
                    await anyio.sleep(_SEARCH_POLL_SECONDS)
                    found = await matches()
        if len(found) != 1:
            has = f"has {len(found)} options" if found else "does not offer"
            raise Refused(f'{dropdown.description} {has} "{clip(option, 80)}"; it is open now')
        await self.page.mouse.click(*await self._aim("click", found[0].index))

    async def _upload(self, control: int, name: str, files: Mapping[str, bytes]) -> None:
        if name not in files:
            have = f"the files are {', '.join(map(repr, files))}" if files else "the task has no files"
            raise Refused(f"there is no file {name[:100]!r}; {have}")
        if not (await self._ask("choose", control))[1].done:
            await self.page.mouse.click(*await self._aim("click", control))
        with anyio.move_on_after(WAIT_SECONDS):
            await self._chooser_opened.wait()
        if not self._choosers:
            raise Refused(f"control {control} was clicked, and did not ask for a file")
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        await self._choosers[-1].set_files({"name": name, "mimeType": kind, "buffer": files[name]})

    async def _point(self, action: steps.Point) -> None:
        size = self.page.viewport_size
        with _refusing_bad_values():
            action.check(*(size["width"], size["height"]) if size else ())
        await self.page.mouse.click(action.x, action.y)
        if action.text:
            await self._keyboard.press(SELECT_ALL)
            await self.page.keyboard.insert_text(action.text)

    async def _scroll(self, direction: str) -> None:
        for frame in self._reading.frames if self._reading else ():
            # A sandboxed frame runs no timer of ours, so it scrolls and never answers.
            with anyio.move_on_after(WAIT_SECONDS):
                if (await frame.call(_Answer, "scroll", direction)).error:
                    continue
            return
        raise Refused(f"the page does not scroll {direction} any further")


@contextmanager
def _refusing_bad_values() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refused(str(error)) from None
