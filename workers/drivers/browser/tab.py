"""One tab: its scripts, mouse, keyboard, history and picture."""

from base64 import b64decode
from collections.abc import Callable
from importlib.resources import files

import anyio

from readproof.common.errors import PlatformError
from readproof.workers.drivers.browser.devtools import BROWSER, CommandRefused, DevTools, Message
from readproof.workers.drivers.keys import MODIFIERS, NAMED, Chord

_PARTS = "\n".join(
    (files("readproof.workers.drivers.browser") / name).read_text(encoding="utf-8")
    for name in ("settle.js", "controls.js", "observe.js", "act.js")
)
PAGE_SCRIPT = f"(() => {{ if (window[Symbol.for('readproof')]) return;\n{_PARTS}\n}})()"

_MOVE_SECONDS = 10
_RESEND = "This page is the answer to a form. Reloading sends that form again, and may repeat what it did. Send it?"
_TYPED = {"Enter": "\r", "Space": " "}


class Tab:
    """One attached tab. `on_dialog` is called with the tab and what a dialog asks."""

    def __init__(self, devtools: DevTools, attached: Message, on_dialog: Callable[["Tab", Message], None]) -> None:
        self._devtools = devtools
        self._target = attached["targetInfo"]["targetId"]
        self._on_dialog = on_dialog
        self._moved = anyio.Event()
        self._error: Exception | None = None
        self._asks_to_resend = False
        self.session: str = attached["sessionId"]
        self.closed = False
        self.unreachable = False
        devtools.listeners[self.session] = self._on_event
        self._post("Page.enable")
        self._post("Page.addScriptToEvaluateOnNewDocument", source=PAGE_SCRIPT)
        # Many tabs are in use at once, and each must behave as the one in front.
        self._post("Emulation.setFocusEmulationEnabled", enabled=True)
        self._post("Runtime.runIfWaitingForDebugger")

    def note_closed(self) -> None:
        self.closed = True
        self._devtools.listeners.pop(self.session, None)
        self._end(CommandRefused("the tab has closed"))

    async def evaluate(self, expression: str) -> object:
        options = {"awaitPromise": True, "returnByValue": True, "userGesture": True}
        answer = await self._call("Runtime.evaluate", expression=expression, **options)
        if "exceptionDetails" in answer:
            thrown = answer["result"].get("description", "").partition("\n")[0]
            raise PlatformError(f"the page could not be read: {thrown}")
        return answer["result"].get("value")

    async def go_to(self, url: str) -> None:
        """Returns once the page has begun to arrive."""
        # Answered by the page itself, after our script. A navigation that overtook that would load without it.
        await self._call("Page.getFrameTree")
        if failure := (await self._call("Page.navigate", url=url)).get("errorText"):
            raise PlatformError(f"the app's entry page could not be opened: {failure}")

    async def go_back(self) -> bool:
        history = await self._call("Page.getNavigationHistory")
        if history["currentIndex"] < 1:
            return False
        await self._move("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])
        return True

    async def reload(self) -> None:
        """A person is asked before a form is sent again, but DevTools just sends it. So we hold the request and ask."""
        await self._call("Fetch.enable", patterns=[{"resourceType": "Document"}])
        await self._move("Page.reload")

    async def click(self, x: float, y: float) -> None:
        button = {"x": x, "y": y, "button": "left", "clickCount": 1}
        self._post("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        self._post("Input.dispatchMouseEvent", type="mousePressed", buttons=1, force=0.5, **button)
        await self._call("Input.dispatchMouseEvent", type="mouseReleased", **button)

    async def insert(self, text: str) -> None:
        await self._call("Input.insertText", text=text)

    async def press(self, chord: Chord) -> None:
        keys = (*chord.modifiers, chord.key)
        downs = [_key_event(key, keys[: number + 1]) for number, key in enumerate(keys)]
        ups = [_key_event(key, keys[:number]) | {"type": "keyUp"} for number, key in reversed(list(enumerate(keys)))]
        # All are sent at once, so that a dialog which opens half way leaves no key held down.
        for event in downs + ups[:-1]:
            self._post("Input.dispatchKeyEvent", **event)
        await self._call("Input.dispatchKeyEvent", **ups[-1])

    async def answer_dialog(self, *, accept: bool, text: str) -> None:
        if self._asks_to_resend:
            self._asks_to_resend = False
            if accept:
                await self._move("Page.reload")
            return
        if not accept:
            # It may be the page's own question that stops a reload, whose request then never comes.
            self._post("Fetch.disable")
        await self._call("Page.handleJavaScriptDialog", accept=accept, promptText=text)

    async def screenshot(self) -> bytes:
        return b64decode((await self._call("Page.captureScreenshot", optimizeForSpeed=True))["data"])

    async def close(self) -> None:
        await self._devtools.call(BROWSER, "Target.closeTarget", targetId=self._target)
        self.note_closed()

    async def _move(self, method: str, /, **params: object) -> None:
        self._moved = anyio.Event()
        await self._call(method, **params)
        with anyio.move_on_after(_MOVE_SECONDS):
            await self._moved.wait()

    def _post(self, method: str, /, **params: object) -> None:
        self._devtools.post(self.session, method, **params)

    async def _call(self, method: str, /, **params: object) -> Message:
        if self._error:
            raise self._error
        return await self._devtools.call(self.session, method, **params)

    def _on_event(self, event: str, params: Message) -> None:
        match event:
            case "Page.frameNavigated":
                if "parentId" not in params["frame"]:
                    self.unreachable = params["frame"]["url"].startswith("chrome-error:")
                self._moved.set()
            case "Page.navigatedWithinDocument" | "Page.frameStoppedLoading":
                self._moved.set()
            case "Page.javascriptDialogOpening":
                self._on_dialog(self, params)
            case "Fetch.requestPaused":
                if params["request"]["method"] == "POST":
                    self._post("Fetch.failRequest", requestId=params["requestId"], errorReason="Aborted")
                    self._asks_to_resend = True
                    self._on_dialog(self, {"type": "confirm", "message": _RESEND})
                else:
                    self._post("Fetch.continueRequest", requestId=params["requestId"])
                self._post("Fetch.disable")
            case "Inspector.targetCrashed":
                self._end(PlatformError("the page crashed"))

    def _end(self, error: Exception) -> None:
        self._error = error
        self._devtools.abandon(self.session, error)
        self._moved.set()


def _key_event(key: str, held: tuple[str, ...]) -> dict[str, object]:
    """As a US keyboard sends it."""
    plain = key.isascii() and key.isalnum() and len(key) == 1
    if plain and "Shift" in held:
        key = key.upper()
    shortcut = bool({"Alt", "Control", "Meta"} & set(held))
    text = "" if shortcut else _TYPED.get(key, "" if key in NAMED else key)
    code = f"{'Digit' if key.isdigit() else 'Key'}{key.upper()}" if plain else key if key in NAMED else ""
    return {
        "type": "keyDown" if text else "rawKeyDown",
        "key": " " if key == "Space" else key,
        "code": f"{code}Left" if key in MODIFIERS else code,
        "text": text,
        "windowsVirtualKeyCode": ord(key.upper()) if plain else NAMED.get(key, 0),
        "modifiers": sum(1 << bit for bit, name in enumerate(MODIFIERS) if name in held),
    }
