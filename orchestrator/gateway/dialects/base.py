"""The Dialect interface. Nothing here sends anything."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import ClassVar, NamedTuple

from readproof.common.errors import InputError
from readproof.orchestrator.gateway.dialects.chat import Chat, Message, Reply, Usage
from readproof.orchestrator.gateway.dialects.documents import Json, dig, string, table

HOSTED = "it runs at the provider, which bills what it does besides; use a tool that the agent runs itself"
STORED = "it stands for text that the provider keeps, whose size is not known; send the text itself"
MEDIA = "only text, and images that are sent inline as base64, have a known cost; send it as one of those"
ONE_REPLY = "each further reply is billed; leave it out, or set it to 1"
TEXT_ONLY = "output other than text has its own price; ask for text only"
STANDARD_TIER = "that tier costs more than the price that the cap uses; leave it out"
FURTHER_WORK = "it starts further work at the provider, which the output limit does not cover; leave it out"
OTHER_MODELS = "it lets a model with another price answer; leave it out, and name the model in --model"


class Refused(InputError):
    """The error for a part of a request whose cost has no bound."""

    def __init__(self, what: str, why: str) -> None:
        super().__init__(f"the gateway refuses {what}: {why}")


class Declined(Refused):
    """A refusal that an SDK expects, and answers by asking in another way if the error has these `details`."""

    def __init__(self, what: str, why: str, details: Json) -> None:
        super().__init__(what, why)
        self.details = details


@dataclass(frozen=True)
class Request:
    """A request in one dialect. `version` is the one in its path, and `counts` asks only for its number of tokens."""

    dialect: type["Dialect"]
    body: Json
    stream: bool = False
    counts: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    version: str = "v1"


class Piece(NamedTuple):
    """A part of a streamed text, which is `holder[key]`. The parts of one text have the same `text_id`.

    `block` is the number of the block that it is in, if the stream says when each block ends.
    """

    text_id: Hashable
    holder: Json
    key: str
    block: int | None


@dataclass(frozen=True)
class Dialect(ABC):
    """One API format, as spoken to one model: what its requests, replies, streams and errors hold."""

    model: str
    base_url: str | None = None
    limit_field: str | None = None

    provider: ClassVar[str]
    title: ClassVar[str]
    default_url: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    # The most that any of its models counts for one image.
    image_tokens: ClassVar[int]
    # What can raise a price, as multiples.
    cache_write_rate: ClassVar[Decimal] = Decimal(1)
    writes_cache_unasked: ClassVar[bool] = True
    # Fields that are refused whenever they are set, each with the reason.
    unbounded: ClassVar[Mapping[str, str]] = {}
    # The fields that `chat` reads, and those that a translation can leave out without a warning.
    translated: ClassVar[tuple[str, ...]]
    # Whether a stream names each event by its `type`, and the data with which it ends.
    names_events: ClassVar[bool] = False
    last_data: ClassVar[str] = ""

    @property
    def base(self) -> str:
        return (self.base_url or self.default_url).rstrip("/")

    @abstractmethod
    def url(self, request: Request) -> str: ...

    @abstractmethod
    def headers(self, key: str, asked: Mapping[str, str]) -> dict[str, str]:
        """The key, and those of the agent's headers that choose a version or a feature."""

    # Requests

    def check(self, body: Json) -> None:
        """Raise `Refused` for whatever could cost more than the request's size and its output limit show."""
        for name, why in self.unbounded.items():
            if body.get(name) not in (None, False, "", []):
                raise Refused(f"`{name}`", why)

    def adapted(self, body: Json) -> tuple[Json, str]:
        """An agent's request as `check` is to see it, with a warning if something was left out."""
        return body, ""

    @abstractmethod
    def output_limit(self, body: Json) -> object:
        """The limit that the request asks for, or None."""

    @abstractmethod
    def pinned(self, request: Request, limit: int, effort: str | None) -> Json:
        """The body with the run's model, output limit, reasoning effort and service tier."""

    @abstractmethod
    def without_schema(self, body: Json) -> Json: ...

    def rejected_fields(self, body: Json, error: str) -> set[str]:
        """The fields that `error` is about, of those that do not change a reply and so can be left out."""
        return set()

    def without_optional(self, body: Json, fields: set[str]) -> Json:
        return body

    def amended(self, body: Json, error: str) -> tuple[Json, str] | None:
        """A body that may pass where this one was rejected with `error`, and a warning that says what changed."""
        return None

    def most_tokens_of(self, encoded: str) -> int:
        """The most that the model counts for an image, which is given as the request has it."""
        return self.image_tokens

    def hidden_tokens(self, body: Json, stored: Mapping[str, int]) -> int:
        """The most input that the provider adds for what the request only names. `stored` has earlier calls' sizes."""
        return 0

    @abstractmethod
    def messages(self, body: Json) -> Iterator[Message]: ...

    @abstractmethod
    def chat(self, body: Json, limit: int) -> Chat: ...

    def left_out(self, body: Json) -> list[str]:
        """The fields that could change the reply, and that `chat` does not read."""
        return [name for name, value in body.items() if name not in self.translated and value not in (None, False, [])]

    # Replies

    @abstractmethod
    def usage(self, answer: object) -> Usage: ...

    def surcharge(self, usage: Usage) -> Decimal:
        """The multiple of the price for the region in which a call ran."""
        return Decimal(1)

    @abstractmethod
    def reply(self, answer: object) -> Reply | None:
        """None if the answer is no reply at all."""

    @abstractmethod
    def answer(self, reply: Reply) -> Json:
        """The answer that holds a reply without tool calls."""

    def token_count(self, tokens: int) -> Json:
        return {"input_tokens": tokens}

    # Streams

    @abstractmethod
    def pieces(self, event: Json) -> Iterator[Piece]: ...

    @abstractmethod
    def finishes(self, event: Json) -> bool:
        """Whether the event says that the reply is whole. Only its usage may follow."""

    @abstractmethod
    def assembled(self, events: list[Json]) -> Json:
        """The answer that a stream adds up to."""

    @abstractmethod
    def events(self, answer: Json) -> Iterator[Json]:
        """A whole answer as a stream."""

    def ended_block(self, event: Json) -> int | None:
        return None

    def without_empty_pieces(self, event: Json) -> Json | None:
        """For an event whose text has been moved to a later one. None if nothing is left of it."""
        return event

    def is_unasked(self, event: Json, body: Json) -> bool:
        """Whether only `pinned` asked for this event, so that the agent does not expect it."""
        return False

    # Errors

    def error_in(self, answer: object) -> Json | None:
        """The error in an answer or an event, which a server can send with status 200."""
        return (table(answer, "error") or {"message": error}) if (error := dig(answer, "error")) else None

    @abstractmethod
    def out_of_money(self, status: int, answer: object) -> bool: ...

    def delay(self, answer: object) -> str | None:
        """Seconds to wait, for a provider that says so in the body rather than in a header."""
        return None

    @classmethod
    @abstractmethod
    def error(cls, status: int, code: str, message: str) -> Json:
        """An error as its SDK reads one, in a response or in a stream."""


class MainDialect(Dialect):
    """The one of a provider's dialects into which plain chat is translated."""

    @abstractmethod
    def body(self, chat: Chat) -> Json:
        """The request for a chat without tools, before it is pinned."""


def pieces_in(holder: Json, text_id: Hashable, *keys: str, block: int | None = None) -> Iterator[Piece]:
    return (Piece((text_id, key), holder, key, block) for key in keys if string(holder, key))
