"""A model call and its reply, in no provider's format."""

from typing import Any, Literal

from msgspec import Struct

from readproof.journal.calls import ToolCall

Role = Literal["system", "user", "assistant", "tool"]


class Image(Struct, frozen=True):
    """An image in a message."""

    media_type: str
    data: bytes


class CacheMark(Struct, frozen=True):
    """The end of a prefix that the provider is asked to cache."""


Part = str | Image | CacheMark


class Message(Struct, frozen=True):
    """One turn of a chat. An assistant's may hold tool `calls`, and a tool's names the call that it `answers`."""

    role: Role
    parts: tuple[Part, ...]
    calls: tuple[ToolCall, ...] = ()
    answers: str = ""

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


class Chat(Struct, frozen=True):
    """A request to a model. `schema` constrains the reply, where the provider can do that."""

    system: str
    messages: tuple[Message, ...]
    max_tokens: int
    schema: dict[str, Any] | None = None
    temperature: float | None = None

    @property
    def all_messages(self) -> tuple[Message, ...]:
        return (Message("system", (self.system,)), *self.messages) if self.system else self.messages

    def system_and_turns(self) -> tuple[list[Part], list[Message]]:
        """For an API with one system prompt. A later system message keeps its place, as the user's."""
        messages, system = list(self.all_messages), list[Part]()
        while len(messages) > 1 and messages[0].role == "system":
            system += messages.pop(0).parts
        return system, [Message("assistant" if m.role == "assistant" else "user", m.parts) for m in messages]


class Usage(Struct, frozen=True):
    """The tokens that a provider counted for a call. `input` includes cached tokens, and `output` reasoning.

    `long_cache_write` is the part of `cache_write` that is kept for an hour or more, or None if the reply does not say.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    long_cache_write: int | None = None
    surcharged: bool = False
    priority: bool = False


class Reply(Struct, frozen=True):
    """A model's answer to a chat."""

    text: str
    finish: Literal["stop", "length", "content_filter"]
    usage: Usage = Usage()
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
