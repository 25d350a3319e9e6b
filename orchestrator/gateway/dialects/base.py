"""The Dialect interface, and helpers that read a provider's JSON leniently. Nothing here sends anything."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from readproof.orchestrator.gateway.dialects.chat import Chat, Reply, Usage


@dataclass(frozen=True)
class Dialect(ABC):
    """One provider's API format: how to write a request, and how to read the reply, the usage and the errors."""

    model: str
    base_url: str | None = None
    limit_field: str | None = None

    default_url: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    # The most that any of its models counts for one image.
    image_tokens: ClassVar[int]
    # What can raise a price, as multiples.
    cache_write_rate: ClassVar[Decimal] = Decimal(1)
    writes_cache_unasked: ClassVar[bool] = True
    surcharge: ClassVar[Decimal] = Decimal(1)
    carries_tools: ClassVar[bool] = False

    @property
    def base(self) -> str:
        return (self.base_url or self.default_url).rstrip("/")

    @property
    @abstractmethod
    def url(self) -> str: ...

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def body(self, chat: Chat) -> dict[str, Any]: ...

    @abstractmethod
    def usage(self, answer: object) -> Usage: ...

    @abstractmethod
    def reply(self, answer: object) -> Reply | None:
        """None if the answer is no reply at all, as when a proxy says 200 and sends an error."""

    @abstractmethod
    def out_of_money(self, status: int, answer: object) -> bool: ...

    def delay(self, answer: object) -> str | None:
        """Seconds to wait, for a provider that says so in the body rather than in a header."""
        return None


def dig(value: object, *path: str | int) -> Any:
    """What is at `path`, or None. A compatible server may leave anything out, or give it another shape."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def count(value: object, *path: str | int) -> int:
    found = dig(value, *path)
    return int(found) if type(found) in (int, float) and 0 < found < 10**12 else 0


def items(value: object, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def joined(texts: list[Any]) -> str:
    return "".join(text for text in texts if isinstance(text, str))


def given(**fields: object) -> dict[str, Any]:
    """Optional defaults are never sent: newer models reject some of them."""
    return {name: value for name, value in fields.items() if value is not None and value != ""}
