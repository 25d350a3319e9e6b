"""The driver for web pages. The scripts beside this file are its half inside the page."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import TypeVar

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace
from playwright.async_api import BrowserContext, Dialog, Error, Page

from readproof.scorer.errors import PlatformError, describe
from readproof.workers.actions import Back, Click, PageAction, Press, Scroll, Select, Type, Wait
from readproof.workers.browser.dialogs import OpenDialog
from readproof.workers.screen import Screen

T = TypeVar("T")

STEP_SECONDS = 30
NEW_TAB_SECONDS = 5

_PARTS = "\n".join(
    (files("readproof.workers.browser") / name).read_text(encoding="utf-8")
    for name in ("settle.js", "controls.js", "observe.js", "act.js")
)
PAGE_SCRIPT = f"(() => {{ if (window[Symbol.for('readproof')]) return;\n{_PARTS}\n}})()"
_CALL = "([name, ...rest]) => window[Symbol.for('readproof')]?.(name, rest)"

_UNREACHABLE = "This page could not be loaded. Only the app itself can be reached from here. Go back."


class _Seen(Struct, frozen=True):
    screen: Screen
    opened_tab: bool
    leaving: bool


class _Aim(Struct, frozen=True):
    """The page's answer when it is asked to get an action ready."""

    error: str = ""
    x: float = 0
    y: float = 0
    keyboard: bool = False


class PageDriver:
    def __init__(self, context: BrowserContext, page: Page, origin: str) -> None:
        self._origin = origin
        self._tabs = [page]
        self._tab_opened = anyio.Event()
        self._dialog: OpenDialog | None = None
        self._interruptible = anyio.CancelScope()
        self._cut_short = False
        context.set_default_timeout(0)
        context.on("page", self._on_tab)
        context.on("dialog", self._on_dialog)

    async def enter(self, path: str) -> None:
        with self._deadline():
            await self._unless_dialog(lambda: self._page.goto(self._origin + path, wait_until="commit"))

    async def look(self) -> Screen:
        with self._deadline():
            return await self._look()

    async def act(self, action: PageAction) -> Screen:
        with self._deadline():
            self._tab_opened = anyio.Event()
            try:
                error = await self._unless_dialog(lambda: self._perform(action)) or ""
            except Error as failure:
                # A click that closes its own tab has worked. If the browser died, looking will say so.
                error = "" if "closed" in failure.message else failure.message.partition("\n")[0]
            return replace(await self._look(), error=error)

    async def screenshot(self) -> bytes | None:
        if self._dialog:
            return None
        # A picture is no part of the score. If the browser has died, the next call says so.
        with self._deadline(), suppress(Error):
            return await self._unless_dialog(lambda: self._page.screenshot(caret="initial"))
        return None

    async def finish(self) -> None:
        if self._cut_short and not self._dialog:
            await self.look()

    @property
    def _page(self) -> Page:
        """The newest tab that is still open."""
        for page in reversed(self._tabs):
            if not page.is_closed():
                return page
        raise PlatformError("the browser's last tab has closed")

    def _on_tab(self, page: Page) -> None:
        if page not in self._tabs:
            self._tabs.append(page)
            self._tab_opened.set()

    def _on_dialog(self, dialog: Dialog) -> None:
        self._dialog = OpenDialog(dialog)
        self._interruptible.cancel()

    async def _unless_dialog(self, call: Callable[[], Awaitable[T]]) -> T | None:
        """A dialog blocks the page, and with it any call to the page, until the agent answers."""
        with anyio.CancelScope() as self._interruptible:
            return await call()
        return None

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        self._cut_short = True
        try:
            with anyio.fail_after(STEP_SECONDS):
                yield
        except TimeoutError:
            raise PlatformError(f"the page did not respond for {STEP_SECONDS} seconds") from None
        except Error as error:
            raise PlatformError(f"the browser failed: {describe(error)}") from None
        self._cut_short = False

    async def _look(self) -> Screen:
        while not self._dialog:
            page = self._page
            try:
                seen = await self._unless_dialog(lambda: self._call(_Seen, "observe"))
            except Error as error:
                # The page that we were waiting on has given way to the next.
                if page.is_closed() or "navigat" in error.message:
                    continue
                raise
            if seen and seen.opened_tab:
                with anyio.move_on_after(NEW_TAB_SECONDS):
                    await self._unless_dialog(self._tab_opened.wait)
            if seen and not seen.leaving and not self._dialog and page is self._page:
                return Screen("", "Not reachable", _UNREACHABLE) if _failed(page) else seen.screen
        return self._dialog.screen

    async def _perform(self, action: PageAction) -> str:
        """Returns why the action could not be done, or nothing."""
        if dialog := self._dialog:
            if (accept := dialog.answer(action)) is None:
                return dialog.error
            self._dialog = None
            await dialog.close(accept=accept)
            return ""
        page = self._page
        match action:
            case Click(control):
                aim = await self._call(_Aim, "click", control)
                if not aim.error:
                    await page.mouse.click(aim.x, aim.y)
            case Type(control, text):
                aim = await self._call(_Aim, "type", control, text)
                if aim.keyboard:
                    await (page.keyboard.insert_text(text) if text else page.keyboard.press("Delete"))
            case Select(control, option):
                aim = await self._call(_Aim, "select", control, option)
            case Press(key):
                await _press(page, key)
                return ""
            case Scroll(direction):
                aim = await self._call(_Aim, "scroll", direction)
            case Wait():
                with suppress(Error):  # A navigation is one of the changes waited for.
                    await self._call(_Aim, "wait")
                return ""
            case Back():
                return await self._back(page)
        return aim.error

    async def _back(self, page: Page) -> str:
        aim = _Aim() if _failed(page) else await self._call(_Aim, "back")
        if not aim.error and await page.go_back(wait_until="commit") is not None:
            return ""
        if page is not self._tabs[0] and (aim.error or _failed(page)):
            await page.close()
            return ""
        return aim.error

    async def _call(self, reply: type[T], name: str, *arguments: object) -> T:
        page = self._page
        # Text rather than an object: Playwright would otherwise convert every value, at both ends.
        while (text := await page.evaluate(_CALL, [name, *arguments])) is None:
            await page.evaluate(PAGE_SCRIPT)
        return msgspec.json.decode(text, type=reply)


async def _press(page: Page, chord: str) -> None:
    try:
        await page.keyboard.press(chord)
    except Error:
        # The modifiers before an unknown key have gone down, and would stay so.
        for modifier in {"Control", "Shift", "Alt", "Meta"}.intersection(chord.split("+")):
            await page.keyboard.up(modifier)
        raise


def _failed(page: Page) -> bool:
    return page.url.startswith("chrome-error:")
