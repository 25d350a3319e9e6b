"""A model call and its reply, in no provider's format. It has no field that the cost bound does not cover."""

from typing import Any, Literal

from msgspec import Struct


class Image(Struct, frozen=True):
    """An image in a message."""

    media_type: str
    data: bytes


class ToolCall(Struct, frozen=True):
    """A model's request to call a tool. `arguments` is JSON text."""

    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True):
    """One turn of a chat. An assistant's may hold tool `calls`, and a tool's names the call that it answers."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[str | Image, ...]
    calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None


class Chat(Struct, frozen=True):
    """A request to a model. `schema` constrains the reply, where the provider can do that.

    `tools` and `tuning` come from an external agent, in OpenAI's format: only that dialect carries them.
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
    """The tokens that a provider counted for a call. `input` includes cached tokens, and `output` reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    surcharged: bool = False


class Reply(Struct, frozen=True):
    """A model's answer to a chat."""

    text: str
    finish: Literal["stop", "length", "content_filter"]
    usage: Usage = Usage()
    calls: tuple[ToolCall, ...] = ()
