"""Scrubbing a request. A provider is sent nothing but what `prepare_outbound` returns."""

import json
import pkgutil
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from readproof.common.errors import InputError, describe
from readproof.common.secrets import Secrets
from readproof.orchestrator.gateway.dialects.chat import Chat
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber

# The parts of a JSON schema that can hold data rather than structure.
_DATA_KEYWORDS = re.compile(r"enum|const|description|title|default|examples?|pattern|required|stop|\$comment|x-.*")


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


@dataclass(frozen=True)
class Outbound:
    """A scrubbed request, with the function that puts the real values back into its reply."""

    chat: Chat
    restore: Callable[[str], str]


def prepare_outbound(chat: Chat, policy: PrivacyPolicy, scrubber: Scrubber | None) -> Outbound:
    """`scrubber` is the caller's own, made by `policy.scrubber`."""
    if chat.images and policy.unscrubbed is None:
        raise InputError("an image cannot be scrubbed; sending one needs --send-unscrubbed REASON")
    chat = _scrubbed(chat, policy.secrets.hide, policy.secrets.hide)
    if policy.scrubber is None:
        return Outbound(chat, str)
    if scrubber is None:
        raise InputError("the sensitive values are not known yet, so nothing can be sent")
    restore = _guarded(scrubber.restore)
    # A date or a number in a schema is its author's example. A user's scrubber has no way to tell it from a value.
    in_schemas = scrubber.scrub_declared if type(scrubber) is PlaceholderScrubber else scrubber.scrub
    chat = _scrubbed(chat, _guarded(scrubber.scrub), _guarded(in_schemas))
    return Outbound(chat, lambda text: _in_json(text, restore))


def _scrubbed(chat: Chat, scrub: Callable[[str], str], in_schemas: Callable[[str], str]) -> Chat:
    system = scrub(chat.system)
    messages = tuple(
        replace(
            message,
            parts=tuple(scrub(part) if isinstance(part, str) else part for part in message.parts),
            calls=tuple(replace(call, arguments=_in_json(call.arguments, scrub)) for call in message.calls),
        )
        for message in chat.messages
    )
    schema, tools = _map_strings([chat.schema, list(chat.tools)], in_schemas, is_data=False)
    tuning = _map_strings(chat.tuning, scrub, is_data=False)
    return replace(chat, system=system, messages=messages, schema=schema, tools=tuple(tools), tuning=tuning)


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


def _in_json(text: str, change: Callable[[str], str]) -> str:
    """Inside JSON string by string, since a value may hold a quote or a line end."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return change(text)
    changed = _map_strings(document, change, is_data=True)
    return text if changed == document else json.dumps(changed, ensure_ascii=False)


def _map_strings(value: Any, change: Callable[[str], str], *, is_data: bool, is_properties: bool = False) -> Any:
    """Change every string of data. In a schema, change only the keywords that hold data, and property names."""
    if isinstance(value, dict):
        changed = {}
        for key, item in value.items():
            keyword = None if is_properties else key
            name = _map_strings(key, change, is_data=is_data or is_properties)
            holds_data = is_data or bool(keyword and _DATA_KEYWORDS.fullmatch(keyword))
            changed[name] = _map_strings(item, change, is_data=holds_data, is_properties=keyword == "properties")
        return changed
    if isinstance(value, list):
        return [_map_strings(item, change, is_data=is_data) for item in value]
    return change(value.encode(errors="replace").decode()) if is_data and isinstance(value, str) else value
