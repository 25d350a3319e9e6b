"""Keeping credentials out of screens and steps: the declared ones, and whatever is typed as a password."""

from collections.abc import Iterable

from msgspec.structs import replace

from readproof.common.secrets import SHORTEST, Secrets, spellings
from readproof.journal.calls import ModelCall
from readproof.journal.screen import MASK, Screen
from readproof.journal.steps import Action, AppRequest, Call, PageAction, Point, Type
from readproof.scorer.judging.values.secrecy import is_credential, without_credentials
from readproof.workers.agents.replay import Script, target_of

# A shorter value under such a name is as likely a setting, as in MAX_TOKENS=16384.
_SHORTEST_GUESSED = 6
_CONTROL_TEXTS = ("name", "alias", "value", "context")


class Masker:
    """The filter that masks secrets and typed passwords in one episode's screens, actions and text."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.passwords: set[str] = set()

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        """Mask from now on each value whose name says that it is a credential."""
        for name, value in named:
            if len(value) >= _SHORTEST_GUESSED and is_credential("", name, value):
                self.passwords.add(value)

    def note_typed(self, named: Iterable[tuple[str, str]]) -> None:
        """The same for texts that will be typed. A secret's placeholder is no credential, and stays readable."""
        self.note_credentials((name, text) for name, text in named if self._secrets.reveal(text) == text)

    def note_script(self, script: Script, screen: Screen) -> None:
        """A call is saved before its steps show which fields are for passwords, so labels and this screen must tell."""
        self.note_typed((step.into or "", step.type) for step in script if step.type)
        for step in script:
            if step.type and (control := target_of(step, screen)):
                self.action(Type(control.index, step.type), screen)

    def action(self, action: Action | None, screen: Screen) -> Action | None:
        if isinstance(action, Point):
            return replace(action, text=self.text(action.text))
        if isinstance(action, Call):
            self.note_typed(action.arguments.items())
            return replace(action, arguments={name: self.text(value) for name, value in action.arguments.items()})
        if not isinstance(action, Type):
            return action
        control = screen.control(action.control)
        if control and control.role == "password" and action.text == self._secrets.reveal(action.text) != "":
            self.passwords.add(action.text)
        return replace(action, text=self.text(action.text))

    def with_placeholders(self, action: Action) -> Action:
        """A program is given the secrets themselves, while its instruction and its guards name them by placeholder."""
        hide = self._secrets.hide
        if isinstance(action, Call):
            return replace(action, arguments={name: hide(value) for name, value in action.arguments.items()})
        return replace(action, text=hide(action.text)) if isinstance(action, Type | Point) else action

    def reveal(self, action: PageAction) -> PageAction:
        """With each secret in place of its placeholder, for the driver alone."""
        return replace(action, text=self._secrets.reveal(action.text)) if isinstance(action, Type | Point) else action

    def screen(self, screen: Screen) -> Screen:
        """A page can show one again, and a form that is sent by GET puts it in the address."""
        if not self.passwords and not self._secrets.values:
            return screen
        hide = self.text
        controls = tuple(
            replace(c, options=tuple(map(hide, c.options)), **{key: hide(getattr(c, key)) for key in _CONTROL_TEXTS})
            for c in screen.controls
        )
        url, title, text, error = map(hide, (screen.url, screen.title, screen.text, screen.error))
        return replace(screen, url=url, title=title, text=text, controls=controls, error=error)

    def request(self, request: AppRequest) -> AppRequest:
        """We did not see what was typed as a password, so the names of the fields have to tell."""
        self.note_credentials(request.fields)

        def shown(name: str, value: str) -> str:
            is_unmasked = is_credential("", name, value) and self._secrets.hide(value) == value
            return MASK if is_unmasked else without_credentials(self.text(value))

        fields = tuple((self.text(name), shown(name, value)) for name, value in request.fields)
        return replace(request, url=shown("", request.url), fields=fields)

    def call(self, call: ModelCall) -> ModelCall:
        hide = self.text
        return replace(
            call,
            prompt=tuple(replace(message, text=hide(message.text)) for message in call.prompt),
            reply=hide(call.reply),
            reasoning=hide(call.reasoning),
            tool_calls=tuple(replace(tool, arguments=hide(tool.arguments)) for tool in call.tool_calls),
            error=hide(call.error),
        )

    def text(self, text: str) -> str:
        text = self._secrets.hide(text)
        for password in self.passwords:
            if text == password:
                return MASK
            for spelling in spellings(password) if len(password) >= SHORTEST else ():
                text = text.replace(spelling, MASK)
        return text
