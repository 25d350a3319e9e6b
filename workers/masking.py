"""Keeping credentials out of screens and steps: the declared ones, and whatever is typed as a password."""

from msgspec.structs import replace

from readproof.common.secrets import SHORTEST, Secrets, spellings
from readproof.journal.screen import MASK, Screen
from readproof.journal.steps import Action, PageAction, Point, Type


class Masker:
    """The filter that masks secrets and typed passwords in one episode's screens, actions and text."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._passwords: set[str] = set()

    def action(self, action: Action | None, screen: Screen) -> Action | None:
        if isinstance(action, Point):
            return replace(action, text=self.text(action.text))
        if not isinstance(action, Type):
            return action
        control = screen.control(action.control)
        if control and control.role == "password" and action.text == self._secrets.reveal(action.text) != "":
            self._passwords.add(action.text)
        return replace(action, text=self.text(action.text))

    def reveal(self, action: PageAction) -> PageAction:
        """With each secret in place of its placeholder, for the driver alone."""
        return replace(action, text=self._secrets.reveal(action.text)) if isinstance(action, Type | Point) else action

    def screen(self, screen: Screen) -> Screen:
        """A page can show one again, and a form that is sent by GET puts it in the address."""
        if not self._passwords and not self._secrets.values:
            return screen
        hide = self.text
        controls = tuple(
            replace(
                c, name=hide(c.name), value=hide(c.value), context=hide(c.context), options=tuple(map(hide, c.options))
            )
            for c in screen.controls
        )
        url, title, text, error = map(hide, (screen.url, screen.title, screen.text, screen.error))
        return Screen(url, title, text, controls, screen.note, error)

    def text(self, text: str) -> str:
        text = self._secrets.hide(text)
        for password in self._passwords:
            if text == password:
                return MASK
            for spelling in spellings(password) if len(password) >= SHORTEST else ():
                text = text.replace(spelling, MASK)
        return text
