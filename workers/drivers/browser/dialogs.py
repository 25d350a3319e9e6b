"""A browser dialog, shown as a screen, since whether to confirm is the agent's decision."""

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, PageAction, Press, Type
from readproof.workers.drivers.browser.devtools import Message
from readproof.workers.drivers.browser.tab import Tab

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
