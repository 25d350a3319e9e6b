"""A model call and its reply, in no provider's format. It has no field that the cost bound does not cover."""

from typing import Any, Literal

from msgspec import Struct


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class ToolCall(Struct, frozen=True):
    """`arguments` is JSON text."""

    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True):
    """An assistant's may hold `calls`. A tool's `answers` one of them, by its id."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[str | Image, ...]
    calls: tuple[ToolCall, ...] = ()
    answers: str | None = None


class Chat(Struct, frozen=True):
    """`schema` constrains the reply, where the endpoint can do that.

    `tools` and `tuning` come from an outside agent, and are in OpenAI's words: only that format carries them.
    """

    system: str
    messages: tuple[Message, ...]
    max_tokens: int
    schema: dict[str, Any] | None = None
    temperature: float | None = None
    strict: bool = True
    tools: tuple[dict[str, Any], ...] = ()
    tuning: dict[str, Any] = {}

    @property
    def images(self) -> int:
        return sum(isinstance(part, Image) for message in self.messages for part in message.parts)

    @property
    def uses_tools(self) -> bool:
        return bool(self.tools) or any(message.calls or message.role == "tool" for message in self.messages)


class Usage(Struct, frozen=True):
    """`input` includes the cached tokens, and `output` the reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    surcharged: bool = False


class Reply(Struct, frozen=True):
    text: str
    finish: Literal["stop", "length", "content_filter"]
    usage: Usage = Usage()
    calls: tuple[ToolCall, ...] = ()
