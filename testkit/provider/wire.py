"""What the four wire formats have in common."""

import hashlib
import json
from base64 import b64encode
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property


class Rejected(Exception):
    """A request that the real provider would refuse."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


@dataclass(frozen=True)
class ToolUse:
    """A model's call of a tool. `group` is its namespace or toolset, and a custom tool's arguments are a text."""

    name: str
    arguments: dict | str
    group: str | None = None


@dataclass(frozen=True)
class Reply:
    """What a mock model says, in any format."""

    text: str = ""
    calls: tuple[ToolUse, ...] | list[ToolUse] = ()
    thinking: str = ""


@dataclass
class Turn:
    """One message of a request. The role is `system`, `user`, `assistant` or `tool`, and images are in base64."""

    role: str
    text: str = ""
    images: list[str] = field(default_factory=list)
    calls: list[ToolUse] = field(default_factory=list)


@dataclass
class Usage:
    """A call's tokens. The cache counts are part of `input`, and `reasoning` is part of `output`."""

    input: int
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cut_short: bool = False


class Request:
    """A request in one wire format. A subclass checks it, reads it, and writes the answer to it."""

    dialect: str
    # The top-level fields that the provider's SDK can send.
    fields: frozenset[str]
    # How many replies it asks for, and how many of its tools the provider itself would run.
    candidates = 1
    hosted_tools = 0
    # Tokens that the provider adds from its own storage.
    stored_tokens = 0
    counts_only = False
    # What writing to the cache costs, as a multiple of the input price.
    write_rate = Decimal(1)

    def __init__(self, provider, path, headers, body):
        self.provider, self.path, self.headers, self.body = provider, path, headers, body

    @property
    def key(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ")

    @property
    def model(self):
        return self.body["model"]

    @property
    def streamed(self):
        return bool(self.body.get("stream"))

    @cached_property
    def turns(self):
        return list(self.read_turns())

    def check_fields(self, *required):
        unknown = self.body.keys() - self.fields
        require(not unknown, f"Unknown parameter: {sorted(unknown)}.")
        for name in required:
            require(self.body.get(name), f"Missing required parameter: '{name}'.")


def signature(text):
    """Opaque base64 that vouches for `text`. It begins with the characters that a careless re-encoding changes."""
    return b64encode(b"\xfb\xff\xfe" + hashlib.sha512(text.encode(errors="replace")).digest()).decode()


def pieces(text):
    """Deltas so short that every name and placeholder is split across several."""
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def blocks(content, kind="text"):
    """A message's content as a list, which the formats let a string stand for."""
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


def text_of(parts):
    return "\n".join(part["text"] for part in parts if "text" in part)


def event(data, named=False):
    return (f"event: {data['type']}\n" if named else "") + f"data: {json.dumps(data, ensure_ascii=False)}\n\n"


def objects(value):
    """Every JSON object inside a value, and the value itself if it is one."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects(item)
