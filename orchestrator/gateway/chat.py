"""A model call and its reply, in no provider's format. It has no field that the cost bound does not cover."""

from typing import Any, Literal

from msgspec import Struct


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class Message(Struct, frozen=True):
    role: Literal["user", "assistant"]
    parts: tuple[str | Image, ...]


class Chat(Struct, frozen=True):
    """`schema` constrains the reply, where the endpoint can do that."""

    system: str
    messages: tuple[Message, ...]
    max_tokens: int
    schema: dict[str, Any] | None = None
    temperature: float | None = None

    @property
    def images(self) -> int:
        return sum(isinstance(part, Image) for message in self.messages for part in message.parts)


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
