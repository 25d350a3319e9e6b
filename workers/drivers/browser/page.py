"""The driver for web pages: one browser context, with its tabs, dialogs and downloads."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import anyio
from msgspec.structs import replace
from playwright.async_api import BrowserContext, Dialog, Download, Error, Frame, Page, Request

from readproof.common.errors import PlatformError
from readproof.journal import steps
from readproof.journal.screen import STILL_LOADING, Screen
from readproof.workers.drivers.base import AppTarget, PassingFault
from readproof.workers.drivers.browser.dialog import OpenDialog
from readproof.workers.drivers.browser.files import Files
from readproof.workers.drivers.browser.modules import Modules
from readproof.workers.drivers.browser.spec import BrowserSpec, origin_of
from readproof.workers.drivers.browser.tab import Refused, Tab

T = TypeVar("T")

STEP_SECONDS = 30
SETTLE_SECONDS = 10
GLANCE_SECONDS = 1
# For a tab or a download that an action has asked for.
ARRIVAL_SECONDS = 8
# How many modules that import one another in turn are waited for.
MOST_IMPORTS = 3
_BLANK_POLL_SECONDS = 0.2

_UNREACHABLE = "This page could not be loaded. Only the app itself can be reached from here. Go back."
_NETWORK_CHANGED = "the browser dropped a request because the machine's network changed, as when a container starts"
_RESEND = "This page is the answer to a form. Reloading sends that form again, and may repeat what it did. Send it?"
_CHOOSER = "The page asks for a file; use the upload action on that control."


class PageDriver:
    """The driver of one browser context, which follows its newest tab and shows a dialog as a screen.

    One that only `looks_on` leaves dialogs, downloads and files to whoever drives, and shows the tab that moved last.
    `tab` is the context's only one, if another driver has released it.
    """

    def __init__(
        self,
        context: BrowserContext,
        target: AppTarget,
        spec: BrowserSpec,
        *,
        looks_on: bool = False,
        tab: Tab | None = None,
    ) -> None:
        self.env: dict[str, str] = {}
        self._context = context
        self._target = target
        self._spec = spec
        self._files = Files(target.files)
        self._listeners = ExitStack()
        self._modules = Modules(partial(self._listen, context), target.busy)
        self._tabs: list[Tab] = []
        self._shown: Tab | None = None
        self._dialogs: dict[Page, OpenDialog] = {}
        self._blocked: dict[str, None] = {}
        self._page_failure = ""
        self._lost_a_request = False
        # Set by a new tab or a download.
        self._arrived = anyio.Event()
        self._interruptible = anyio.CancelScope()
        self._cut_short = False
        self._looks_on = looks_on
        # Whether something happened that clearing the tab would not undo.
        self._is_marked = False
        self._listen(context, "page", self._on_page)
        self._listen(context, "dialog", self._on_dialog)
        self._listen(context, "dialogclosed", self._on_dialog_closed)
        self._listen(context, "download", self._on_download)
        self._listen(context, "requestfailed", self._on_failure)
        self._listen(context, "close", lambda context: self._interruptible.cancel())
        self._listen(context, "serviceworker", self._mark)
        for page in context.pages:
            self._on_page(page, tab)

    @property
    def has_page(self) -> bool:
        return any(not tab.page.is_closed() for tab in self._tabs)

    async def enter(self) -> None:
        """Returns once the app's entry page has begun to arrive."""
        with self._deadline("the app's entry page could not be opened"):
            await self._unless_interrupted(partial(self._tab.page.goto, self._target.first_page, wait_until="commit"))

    async def observe(self) -> Screen:
        with self._deadline():
            return await self._observe()

    async def act(self, action: steps.PageAction) -> Screen:
        with self._deadline():
            # A tab that opened since the last screen is not the one that the action was meant for.
            tab, error = self._shown or self._tab, ""
            self._arrived = anyio.Event()
            try:
                await self._unless_interrupted(partial(self._perform, tab, action))
            except Refused as refusal:
                error = str(refusal)
            except Error as failure:
                self._mark(failure)
                # A click that closes its own tab has worked.
                error = (
                    "" if tab.page.is_closed() else "the page changed just then; look whether the action had its effect"
                )
            return replace(await self._observe(action), error=error)

    async def screenshot(self) -> bytes | None:
        if self._dialogs:
            return None
        with self._deadline(), suppress(Error):
            return await self._unless_interrupted(self._tab.screenshot)
        return None

    async def check_alive(self) -> None:
        if self._cut_short and not self._dialogs:
            await self.observe()
        # A save that a script sends can be lost after the last screen was read.
        self.check_network()

    def release(self) -> Tab | None:
        """Stop driving. Returns the tab, if it can be cleared for another driver."""
        self._listeners.close()
        is_sound = len(self._tabs) == 1 and not (self._is_marked or self._cut_short)
        return self._tabs[0] if is_sound else None

    def _listen(self, source: Any, event: str, handler: Callable[..., object]) -> None:
        source.on(event, handler)
        self._listeners.callback(source.remove_listener, event, handler)

    def _mark(self, cause: object) -> None:
        self._is_marked = True

    @property
    def _tab(self) -> Tab:
        """The newest that is still open."""
        if self._context.browser and not self._context.browser.is_connected():
            raise PlatformError("the browser has ended")
        tab = next((tab for tab in reversed(self._tabs) if not tab.page.is_closed()), None)
        if tab is None or tab.crashed:
            raise PlatformError("the page crashed" if tab else "the browser's last tab has closed")
        return tab

    def _on_page(self, page: Page, used: Tab | None = None) -> None:
        self._tabs.append(tab := used or Tab(page))
        self._arrived.set()

        def on_navigation(frame: Frame) -> None:
            if frame is page.main_frame:
                tab.note_navigation()
                if self._looks_on and page.url.startswith("http"):
                    self._tabs.sort(key=lambda other: other is tab)

        def on_end(page: Page) -> None:
            self._mark(page)
            self._dialogs.pop(page, None)
            self._interruptible.cancel()

        self._listen(page, "framenavigated", on_navigation)
        self._listen(page, "crash", on_end)
        self._listen(page, "close", on_end)
        # A worker outlives its page for a moment, and the next driver would be told of its failed requests.
        self._listen(page, "worker", self._mark)
        self._listen(page, "websocket", lambda socket: self._note_address(socket.url))
        if not self._looks_on:
            self._listen(page, "filechooser", tab.note_chooser)

    def stop_looking_on(self) -> None:
        tabs, self._looks_on = self._tabs if self._looks_on else [], False
        for tab in tabs:
            self._listen(tab.page, "filechooser", tab.note_chooser)

    def _on_dialog(self, dialog: Dialog) -> None:
        self._mark(dialog)
        self._dialogs[dialog.page or self._tab.page] = OpenDialog.of(dialog)
        self._interruptible.cancel()

    def _on_dialog_closed(self, dialog: Dialog) -> None:
        if self._looks_on and dialog.page:
            self._dialogs.pop(dialog.page, None)

    def _on_download(self, download: Download) -> None:
        self._mark(download)
        if not self._looks_on:
            self._files.untold.append(download)
            self._arrived.set()

    def _on_failure(self, request: Request) -> None:
        self._note_address(request.url)
        is_blocked = self._blocks(request.url)
        if request.is_navigation_request():
            self._page_failure = "" if is_blocked else request.failure or ""
        if request.failure == "net::ERR_NETWORK_CHANGED" and request.resource_type not in ("image", "font"):
            self._lost_a_request |= not is_blocked

    def check_network(self) -> None:
        """Chromium drops waiting requests, even to loopback, when the machine gains or loses an address."""
        if self._lost_a_request:
            raise PassingFault(_NETWORK_CHANGED)

    def _blocks(self, url: str) -> bool:
        return self._spec.blocks(self._target.origin, url, self._target.aliases)

    def _note_address(self, url: str) -> None:
        if self._blocks(url):
            self._blocked[origin_of(url)] = None

    async def _unless_interrupted(self, call: Callable[[], Awaitable[T]]) -> T | None:
        """A page that shows a dialog does not answer until the agent has, and one that has crashed never does."""
        with anyio.CancelScope() as self._interruptible:
            return await call()
        return None

    @contextmanager
    def _deadline(self, failure: str = "the browser failed") -> Iterator[None]:
        self._cut_short = True
        try:
            with anyio.fail_after(STEP_SECONDS):
                yield
        except TimeoutError:
            hint = "if the machine is overloaded, lower --concurrency"
            raise PlatformError(f"the page did not respond for {STEP_SECONDS} seconds; {hint}") from None
        except Error as error:
            raise PlatformError(f"{failure}: {error.message.splitlines()[0]}") from None
        self._cut_short = False

    async def _observe(self, after: steps.PageAction | None = None) -> Screen:
        late, imports = False, 0
        while not self._dialogs:
            tab = self._tab
            try:
                seen = await self._unless_interrupted(
                    partial(tab.read, GLANCE_SECONDS if self._looks_on else SETTLE_SECONDS)
                )
            except Error:
                # The page that we were waiting on has given way to the next.
                await anyio.sleep(0.005)
                continue
            # A tab that we come back to still tells of the one that it opened before.
            if seen and (seen.news.opened_tab or seen.news.downloading) and self._shown in (None, tab):
                late = not self._looks_on and not await self._arrival()
            if seen is None or seen.news.leaving or self._dialogs or tab is not self._tab:
                continue
            if seen.news.before_load and not (seen.screen.text or seen.screen.controls or self._looks_on):
                # No agent can act on a page that has yet to appear, so its slowness must not count against one.
                await anyio.sleep(_BLANK_POLL_SECONDS)
                continue
            if seen.news.has_modules and not self._looks_on and imports < MOST_IMPORTS and await self._modules.wait():
                imports += 1
                continue
            if self._files.untold and tab.page.url in ("", "about:blank") and tab is not self._tabs[0]:
                # It was opened only for a download.
                await tab.page.close()
                continue
            self._shown = tab
            if not self._looks_on:
                self.check_network()
            notes = [seen.screen.note or (STILL_LOADING if late else "")]
            if seen.news.choosing and not isinstance(after, steps.Upload):
                notes.append(_CHOOSER)
            return await self._completed(replace(seen.screen, note=" ".join(notes).strip()))
        dialog = next(iter(self._dialogs.values()))
        dialog.shown = True
        return dialog.screen

    async def _arrival(self) -> bool:
        with anyio.move_on_after(ARRIVAL_SECONDS):
            await self._unless_interrupted(self._arrived.wait)
        return self._arrived.is_set()

    async def _completed(self, screen: Screen) -> Screen:
        """The page's screen, with what only the browser knows."""
        if screen.url.startswith("chrome-error:"):
            failed = self._page_failure and f"This page could not be loaded ({self._page_failure}). Reload, or go back."
            screen = Screen("", "Not reachable", failed or _UNREACHABLE)
        text = "\n".join([screen.text, *await self._files.tell()])
        origin, aliases = self._target.origin, self._target.aliases
        is_own = screen.url.startswith("http") and not BrowserSpec().blocks(origin, screen.url, aliases)
        blocked, self._blocked = tuple(self._blocked), {}
        return replace(
            screen,
            url=screen.url.removeprefix(origin_of(screen.url)) if is_own else screen.url,
            text=text,
            files=tuple(self._files.contents),
            blocked=blocked,
        )

    async def _perform(self, tab: Tab, action: steps.PageAction) -> None:
        if isinstance(action, steps.Drag | steps.Reload | steps.Upload):
            self._mark(action)
        if self._dialogs:
            page, dialog = next(iter(self._dialogs.items()))
            if (accept := dialog.answer(action)) is None:
                raise Refused(dialog.error)
            await self._dialogs.pop(page).close(accept, dialog.text)
        elif isinstance(action, steps.Back):
            if not await tab.go_back():
                if tab is self._tabs[0]:
                    raise Refused("there is no earlier page")
                await tab.page.close()
        elif isinstance(action, steps.Reload):
            await tab.reload(partial(self._ask_to_resend, tab))
        else:
            await tab.perform(action, self._files.contents)
            if isinstance(action, steps.Download):
                with anyio.move_on_after(ARRIVAL_SECONDS):
                    while not self._files.untold:
                        await self._arrived.wait()
                        self._arrived = self._arrived if self._files.untold else anyio.Event()
                    return
                raise Refused(f"control {action.control} was clicked, and no download began")

    def _ask_to_resend(self, tab: Tab) -> None:
        async def close(accept: bool, text: str) -> None:
            if accept:
                await tab.reload(None)

        self._dialogs[tab.page] = OpenDialog("confirm", _RESEND, close)
        self._interruptible.cancel()
