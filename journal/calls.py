"""A model call as the journal keeps it: in no provider's format, and without the bytes of any image."""

from typing import Literal

from msgspec import Struct


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """A model's request to run a tool. `arguments` is JSON text, or free text for a tool that takes that."""

    name: str
    arguments: str = ""
    id: str = ""


class Message(Struct, frozen=True, omit_defaults=True):
    """One part of a prompt. `images` counts its pictures, and `answers` is the id of the tool call that it answers."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    images: int = 0
    answers: str = ""


class ModelCall(Struct, frozen=True, omit_defaults=True):
    """One call through the gateway, as the agent made and received it.

    `prompt` has only the messages that are new: those that no earlier call of the rollout sent or got as its reply.
    `input_tokens` includes `cached_tokens`. `error` is why the call was refused or failed.
    """

    model: str
    prompt: tuple[Message, ...] = ()
    reply: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    # Seconds since 1970, by the orchestrator's clock.
    started_at: float = 0.0
    elapsed_ms: int = 0
    error: str = ""
