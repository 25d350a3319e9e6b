"""A browser's own dialog, shown as a screen."""

from collections.abc import Awaitable, Callable
from typing import Self

from playwright.async_api import Dialog

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, PageAction, Press, Type

_OK, _CANCEL, _FIELD = 1, 2, 3
_MAX_CHARACTERS = 5_000


class OpenDialog:
    """An alert, confirm or prompt dialog that waits for the agent's answer. `close` is given that answer."""

    def __init__(self, kind: str, message: str, close: Callable[[bool, str], Awaitable[None]], text: str = "") -> None:
        self._kind = kind
        self._message = "Leave this page? Changes may not be saved." if kind == "beforeunload" else message
        self.close = close
        self.text = text
        self.error = ""
        self.shown = False

    @classmethod
    def of(cls, dialog: Dialog) -> Self:
        async def close(accept: bool, text: str) -> None:
            await (dialog.accept(text) if accept else dialog.dismiss())

        return cls(dialog.type, dialog.message, close, dialog.default_value)

    @property
    def screen(self) -> Screen:
        return _screen(self._kind, self._message, self.text)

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


def answering(kind: str, message: str, accepted: bool, text: str | None) -> list[tuple[Screen, PageAction]]:
    """The actions that give this answer, each with the dialog's screen."""
    actions: list[PageAction] = [] if text is None else [Type(_FIELD, text)]
    return [(_screen(kind, message, ""), action) for action in (*actions, Click(_OK if accepted else _CANCEL))]


def _screen(kind: str, message: str, text: str) -> Screen:
    controls = [Control(_OK, "button", "OK")]
    if kind != "alert":
        controls.append(Control(_CANCEL, "button", "Cancel"))
    if kind == "prompt":
        controls.append(Control(_FIELD, "textbox", "Answer", _clean(text)))
    return Screen("", "Dialog", _clean(message), tuple(controls))


def _clean(text: str) -> str:
    return text[:_MAX_CHARACTERS].encode(errors="replace").decode()
