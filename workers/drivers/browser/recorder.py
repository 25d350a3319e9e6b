"""The browser in which a person does a task, and the record of what they do there."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec
from msgspec import Struct
from playwright.async_api import BrowserContext, BrowserType, Error, Page, Request

from readproof.common.concurrency import task_group
from readproof.common.errors import PlatformError
from readproof.common.process.ports import HOST
from readproof.journal.screen import Screen
from readproof.journal.steps import Back, Click, Reload
from readproof.workers.confinement.network import relay
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.chromium import START_SECONDS, Launch, launch_failure, prepared
from readproof.workers.drivers.browser.dialog import answering
from readproof.workers.drivers.browser.frames import RECORDER
from readproof.workers.drivers.browser.gestures import File, Gesture
from readproof.workers.drivers.browser.spec import origin_of


class Answer(Struct, frozen=True, tag=True):
    """What a person answered to one of the browser's own dialogs."""

    kind: str
    message: str
    accepted: bool
    text: str | None


class Left(Struct, frozen=True, tag=True):
    """A page that is being left, though it did not ask to be. `links` has the control that leads to each address."""

    screen: Screen
    links: dict[str, int]


class Arrived(Struct, frozen=True, tag=True):
    """The start of a tab's next page. `how` is the type of the navigation, as the browser names it."""

    how: str


class RecordingBrowser:
    """A browser that somebody else drives. `take` gives what they have done since it was last called."""

    def __init__(self, context: BrowserContext, target: AppTarget) -> None:
        self.env: dict[str, str] = {}
        self.blocked: set[str] = set()
        self._context = context
        self._target = target
        self._new: list[Gesture | File] = []
        self._has_begun = False
        self._used: set[Page] = set()
        self._left: dict[Page, Left] = {}
        self._asked_for: dict[Page, str] = {}

    @property
    def is_closed(self) -> bool:
        """Whether all of its tabs are, or all in which something was done."""
        return all(page.is_closed() for page in self._used or self._context.pages)

    def take(self) -> list[Gesture | File]:
        new, self._new = self._new, []
        return new

    async def check_alive(self) -> None:
        """Closing it is how a person says that they have finished."""

    async def screenshot(self) -> None:
        return None

    def hear(self, source: dict[str, Any], text: str) -> None:
        page = source["page"]
        match message := msgspec.json.decode(text, type=Gesture | File | Answer | Left | Arrived):
            case Left():
                self._left[page] = message
            case Arrived(how):
                if left := self._left.pop(page, None):
                    self._new += self._move(left, how, self._asked_for.get(page, ""))
            case Answer(kind, said, accepted, typed):
                self._new += (Gesture(*step) for step in answering(kind, said, accepted, typed))
            case _:
                self._has_begun = True
                self._used.add(page)
                self._new.append(message)

    def note_request(self, request: Request) -> None:
        # A service worker's request has no frame, and a new tab's first has none yet.
        with suppress(Error):
            if request.is_navigation_request() and not (request.redirected_from or request.frame.parent_frame):
                self._asked_for[request.frame.page] = request.url

    def _move(self, left: Left, how: str, address: str) -> list[Gesture]:
        if how == "back_forward":
            return [Gesture(left.screen, Back())]
        if how == "reload" or address == left.screen.url:
            return [Gesture(left.screen, Reload())] if self._has_begun else []
        if not left.screen.url.startswith("http") or (address == self._target.first_page and not self._has_begun):
            return []
        self._has_begun = True
        if address in left.links:
            return [Gesture(left.screen, Click(left.links[address]))]
        return [Gesture(left.screen, None, address=address.removeprefix(self._target.home or self._target.origin))]


@asynccontextmanager
async def open_recording_browser(
    playwright: BrowserType, launch: Launch, port: int | None, target: AppTarget
) -> AsyncIterator[RecordingBrowser]:
    """With a `port`, DevTools clients can connect there, but only once the app's first page is being recorded."""
    spec, origins = launch.spec, f"http://{HOST}:{port},http://localhost:{port}"
    async with AsyncExitStack() as stack:
        profile = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True)))
        switches = [
            *launch.switches,
            *(["--remote-debugging-port=0", f"--remote-allow-origins={origins}"] if port else []),
            f"--user-data-dir={profile}",
            *launch.network_switches(target, stack),
            "--window-size={},{}".format(*spec.viewport),
            # The names of controls are then at hand, and it does not offer to keep a password.
            "--force-renderer-accessibility",
            "--enable-automation",
            "about:blank",
        ]
        try:
            context = await playwright.launch_persistent_context(
                profile,
                **launch.options(switches),
                viewport={"width": spec.viewport[0], "height": spec.viewport[1]},
                locale=spec.locale,
                timezone_id=spec.timezone,
            )
        except Error as error:
            raise PlatformError(f"the browser at {launch.path} did not start: {launch_failure(error)}") from None
        stack.push_async_callback(_close, context)
        browser = RecordingBrowser(context, target)

        def note_blocked(request: Request) -> None:
            if spec.blocks(target.origin, request.url, target.aliases):
                browser.blocked.add(origin_of(request.url))

        context.on("request", browser.note_request)
        context.on("requestfailed", note_blocked)
        # With no listener, Playwright would dismiss a dialog before the person has seen it.
        context.on("dialog", lambda dialog: None)
        await context.expose_binding("readproofRecord", browser.hear)
        await stack.enter_async_context(prepared(context, target))
        await context.add_init_script(RECORDER)
        await context.pages[0].goto(target.first_page, wait_until="domcontentloaded")
        # A new window has the cursor in its address bar.
        await context.pages[0].bring_to_front()
        if port:
            own = int((profile / "DevToolsActivePort").read_text().split()[0])
            listener = await stack.enter_async_context(
                await anyio.create_tcp_listener(local_host=HOST, local_port=port)
            )
            tasks = await stack.enter_async_context(task_group())
            stack.callback(tasks.cancel_scope.cancel)
            tasks.start_soon(listener.serve, partial(relay, port=own))
        yield browser


async def _close(context: BrowserContext) -> None:
    with anyio.move_on_after(START_SECONDS, shield=True), suppress(Error):
        await context.close()
