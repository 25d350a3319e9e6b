"""The driver for web pages and their dialogs. The scripts beside this file are its half inside the page."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.errors import PlatformError
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Back, Click, PageAction, Point, Press, Reload, Scroll, Select, Type, Wait
from readproof.workers.drivers.browser.devtools import CommandRefused, DevTools, Message
from readproof.workers.drivers.browser.tab import PAGE_SCRIPT, Tab
from readproof.workers.drivers.keys import Chord

_OK, _CANCEL, _FIELD = 1, 2, 3
_MAX_CHARACTERS = 5_000


class OpenDialog:
    """An alert, confirm or prompt dialog that waits for the agent's answer."""

    def __init__(self, tab: Tab, dialog: Message) -> None:
        self.tab = tab
        self._dialog = dialog
        self.text = dialog.get("defaultPrompt", "")
        self.error = ""
        self.shown = False

    @property
    def screen(self) -> Screen:
        kind = self._dialog["type"]
        controls = [Control(_OK, "button", "OK")]
        if kind != "alert":
            controls.append(Control(_CANCEL, "button", "Cancel"))
        if kind == "prompt":
            controls.append(Control(_FIELD, "textbox", "Answer", _clean(self.text)))
        message = "Leave this page? Changes may not be saved." if kind == "beforeunload" else self._dialog["message"]
        return Screen("", "Dialog", _clean(message), tuple(controls))

    def answer(self, action: PageAction) -> bool | None:
        """Whether the action accepts or dismisses the dialog; None if the dialog stays."""
        self.error = ""
        match action:
            case _ if not self.shown:
                # The action was meant for the page, whose numbers mean something else here.
                self.error = "a dialog opened just then, so nothing was done"
            case Click(control) if control != _FIELD and self.screen.control(control):
                return control == _OK
            case Press("Enter" | "Escape" as key):
                return key == "Enter"
            case Type(control, text) if control == _FIELD and self.screen.control(control):
                self.text = text
            case _:
                self.error = "a dialog is open, and the page's controls are gone until you click one of its own"
        return None


def _clean(text: str) -> str:
    return text[:_MAX_CHARACTERS].encode(errors="replace").decode()


T = TypeVar("T")

STEP_SECONDS = 30
NEW_TAB_SECONDS = 5

_UNREACHABLE = "This page could not be loaded. Only the app itself can be reached from here. Go back."


class _Observation(Struct, frozen=True):
    """The page's answer when it is asked for its screen."""

    screen: Screen
    opened_tab: bool
    leaving: bool


class _ActionTarget(Struct, frozen=True):
    """The page's answer when it is asked to get an action ready."""

    error: str = ""
    x: float = 0
    y: float = 0
    keyboard: bool = False


class PageDriver:
    """The driver of one browser context, which follows its newest tab and shows a dialog as a screen."""

    def __init__(self, devtools: DevTools) -> None:
        self.env: dict[str, str] = {}
        self._devtools = devtools
        self._tabs: list[Tab] = []
        self._tab_opened = anyio.Event()
        self._dialog: OpenDialog | None = None
        self._interruptible = anyio.CancelScope()
        self._cut_short = False
        self._acted_on: Tab | None = None

    def adopt(self, attached: Message) -> None:
        self._tabs.append(Tab(self._devtools, attached, self._on_dialog))
        self._tab_opened.set()

    def note_closed(self, session: str) -> None:
        for tab in self._tabs:
            if tab.session == session:
                tab.note_closed()
        if self._dialog and self._dialog.tab.closed:
            self._dialog = None

    def forget_tabs(self) -> None:
        for tab in self._tabs:
            tab.note_closed()

    async def enter(self, url: str) -> None:
        with self._deadline():
            await self._tab_opened.wait()
            await self._unless_dialog(lambda: self._tab.go_to(url))

    async def observe(self) -> Screen:
        with self._deadline():
            return await self._observe()

    async def act(self, action: PageAction) -> Screen:
        with self._deadline():
            self._tab_opened = anyio.Event()
            tab = self._acted_on = self._tab
            try:
                error = await self._unless_dialog(lambda: self._perform(action)) or ""
            except CommandRefused:
                # A click that closes its own tab has worked.
                error = "" if tab.closed else "the page changed just then; look whether the action had its effect"
            return replace(await self._observe(), error=error)

    async def screenshot(self) -> bytes | None:
        if self._dialog:
            return None
        with self._deadline(), suppress(CommandRefused):
            return await self._unless_dialog(self._tab.screenshot)
        return None

    async def check_alive(self) -> None:
        if self._cut_short and not self._dialog:
            await self.observe()

    @property
    def _tab(self) -> Tab:
        """The newest that is still open."""
        for tab in reversed(self._tabs):
            if not tab.closed:
                return tab
        raise PlatformError("the browser's last tab has closed")

    def _on_dialog(self, tab: Tab, dialog: Message) -> None:
        self._dialog = OpenDialog(tab, dialog)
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
        except CommandRefused as error:
            raise PlatformError(f"the browser failed: {error}") from None
        self._cut_short = False

    async def _observe(self) -> Screen:
        while not self._dialog:
            tab = self._tab
            try:
                seen = await self._unless_dialog(lambda: self._call(_Observation, "observe"))
            except CommandRefused:
                # The page that we were waiting on has given way to the next.
                continue
            # A tab that we come back to still tells of the one that it opened before.
            if seen and seen.opened_tab and self._acted_on in (None, tab):
                with anyio.move_on_after(NEW_TAB_SECONDS):
                    await self._unless_dialog(self._tab_opened.wait)
            if seen and not seen.leaving and not self._dialog and tab is self._tab:
                return Screen("", "Not reachable", _UNREACHABLE) if tab.unreachable else seen.screen
        self._dialog.shown = True
        return self._dialog.screen

    async def _perform(self, action: PageAction) -> str:
        """Returns why the action could not be done, or nothing."""
        if dialog := self._dialog:
            if (accept := dialog.answer(action)) is None:
                return dialog.error
            self._dialog = None
            await dialog.tab.answer_dialog(accept=accept, text=dialog.text)
            return ""
        tab = self._tab
        match action:
            case Click(control):
                target = await self._call(_ActionTarget, "click", control)
                if not target.error:
                    await tab.click(target.x, target.y)
            case Type(control, text):
                target = await self._call(_ActionTarget, "type", control, text)
                if target.keyboard:
                    await (tab.insert(text) if text else tab.press(Chord((), "Delete")))
            case Select(control, option):
                target = await self._call(_ActionTarget, "select", control, option)
            case Press() | Point():
                return await self._raw_input(tab, action)
            case Scroll(direction):
                target = await self._call(_ActionTarget, "scroll", direction)
            case Wait():
                with suppress(CommandRefused):  # A navigation is one of the changes waited for.
                    await self._call(_ActionTarget, "wait")
                return ""
            case Back():
                return await self._back(tab)
            case Reload():
                await tab.reload()
                return ""
        return target.error

    async def _raw_input(self, tab: Tab, action: Press | Point) -> str:
        try:
            if isinstance(action, Press):
                await tab.press(Chord.parse(action.key))
                return ""
            action.check()
        except ValueError as error:
            return str(error)
        await tab.click(action.x, action.y)
        if action.text:
            await tab.press(Chord(("Control",), "a"))
            await tab.insert(action.text)
        return ""

    async def _back(self, tab: Tab) -> str:
        error = "" if tab.unreachable else (await self._call(_ActionTarget, "back")).error
        if not error and await tab.go_back():
            return ""
        if tab is self._tabs[0]:
            return error
        await tab.close()
        return ""

    async def _call(self, reply: type[T], name: str, *arguments: object) -> T:
        tab, call = self._tab, f"window[Symbol.for('readproof')]?.({json.dumps(name)}, {json.dumps(arguments)})"
        while not isinstance(text := await tab.evaluate(call), str):
            await tab.evaluate(PAGE_SCRIPT)
        return msgspec.json.decode(text, type=reply)
