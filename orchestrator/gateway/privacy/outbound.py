"""Scrubbing a request. A provider is sent nothing but what a `Redactor` returns."""

import json
import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from readproof.common.errors import InputError, describe
from readproof.common.secrets import Secrets
from readproof.orchestrator.gateway.dialects.documents import Json
from readproof.orchestrator.gateway.dialects.fields import Change, Kind, mapped, mapped_data
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber


class Scrubber(Protocol):
    """A reversible replacer of sensitive text. One is made for each rollout, from the app's sensitive values."""

    def scrub(self, text: str) -> str: ...

    def restore(self, text: str) -> str: ...


ScrubberFactory = Callable[[Sequence[str]], Scrubber]


@dataclass(frozen=True)
class PrivacyPolicy:
    """What must be hidden from a provider. `unscrubbed` is the user's reason for sending what is not scrubbed."""

    scrubber: ScrubberFactory | None
    unscrubbed: str | None
    secrets: Secrets = field(default_factory=lambda: Secrets({}))

    def __post_init__(self) -> None:
        if self.unscrubbed is not None and not self.unscrubbed.strip():
            raise InputError("--send-unscrubbed needs a reason, which is recorded in the run")
        if self.scrubber is None and self.unscrubbed is None:
            raise InputError(
                "a model would be sent what is on the app's screens: give --scrub to replace sensitive values, "
                "or --send-unscrubbed REASON"
            )


class Redactor:
    """One caller's privacy: it hides secrets and sensitive values in requests, and puts the values back in replies."""

    def __init__(self, policy: PrivacyPolicy) -> None:
        self._policy = policy
        self._scrubber: Scrubber | None = None
        # An agent sends its whole history with each call, and scrubbing is slow.
        self._sent: dict[tuple[str, Kind], str] = {}

    @property
    def restores(self) -> bool:
        return self._scrubber is not None

    def declare(self, sensitive: Sequence[str]) -> None:
        if self._policy.scrubber:
            self._scrubber = self._policy.scrubber(sensitive)
            self._sent.clear()

    def outbound(self, body: Json) -> Json:
        if self._policy.scrubber and self._scrubber is None:
            raise InputError("the sensitive values are not known yet, so nothing can be sent")
        return dict(mapped(body, self._hide))

    def inbound(self, answer: Json) -> Json:
        return dict(mapped(answer, self._restore)) if self._scrubber else answer

    def remember_thinking(self, answer: Json) -> None:
        """A signature holds only for the very text that the model wrote, so that is what goes back to it."""

        def remember(text: str, kind: Kind) -> str:
            if kind == "thinking":
                self._sent[self.restore(text), kind] = text
            return text

        mapped(answer, remember)

    def restore(self, text: str) -> str:
        return _in_json(text, lambda value, kind: self.restore_prose(value))

    def restore_prose(self, text: str) -> str:
        return _guarded(self._scrubber.restore)(text) if self._scrubber else text

    def whole_words(self, text: str) -> int:
        """How much of the start of an unfinished prose text can be restored. A user's placeholders may hold spaces."""
        return max(map(text.rfind, " \n")) + 1 if type(self._scrubber) is PlaceholderScrubber else 0

    def _restore(self, text: str, kind: Kind) -> str:
        return text if kind in ("opaque", "setting", "image", "number") else self.restore(text)

    def _hide(self, text: str, kind: Kind) -> str:
        if kind == "image" and self._policy.unscrubbed is None:
            raise InputError("an image cannot be scrubbed; sending one needs --send-unscrubbed REASON")
        if kind in ("opaque", "setting", "image"):
            return text
        if (hidden := self._sent.get((text, kind))) is None:
            hidden = _in_json(text, self._hide) if kind == "arguments" else self._scrub(text, kind)
            self._sent[text, kind] = hidden
        return hidden

    def _scrub(self, text: str, kind: Kind) -> str:
        text, scrubber = self._policy.secrets.hide(text), self._scrubber
        if scrubber is None:
            return text
        # A date in a schema is its author's example, and a bare number is a count or a time. A user's scrubber has no
        # way to tell those from a value.
        if kind in ("schema", "number") and type(scrubber) is PlaceholderScrubber:
            return scrubber.scrub_declared(text)
        return _guarded(scrubber.scrub)(text)


def load_scrubber(path: str | None) -> ScrubberFactory:
    if path is None:
        return PlaceholderScrubber
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        factory: ScrubberFactory = pkgutil.resolve_name(path)
        sample = factory(["Example"])
        _guarded(sample.restore)(_guarded(sample.scrub)("Example"))
    except Exception as error:  # noqa: BLE001 - the user's code can fail in any way
        raise InputError(f"scrubber {path!r} cannot be used: {describe(error)}; give it as module:Class") from None
    return factory


def _guarded(method: Callable[[str], str]) -> Callable[[str], str]:
    def call(text: str) -> str:
        try:
            result = method(text)
            result.encode()
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the text must not go out
            raise InputError(f"the scrubber failed: {describe(error)}") from None
        return result

    return call


def _in_json(text: str, change: Change) -> str:
    """Inside JSON string by string, since a value may hold a quote or a line end."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return change(text, "text")
    changed = mapped_data(document, lambda value, kind: change(value.encode(errors="replace").decode(), kind))
    return text if changed == document else json.dumps(changed, ensure_ascii=False)
