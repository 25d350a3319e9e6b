"""A request's input tokens: the most that there can be, for the cap, and the likely number, for the limit."""

import re
from dataclasses import dataclass, field

import msgspec

from readproof.orchestrator.gateway.budget.model import FEWEST_INPUT_TOKENS
from readproof.orchestrator.gateway.dialects.base import Dialect
from readproof.orchestrator.gateway.dialects.chat import Usage
from readproof.orchestrator.gateway.dialects.documents import Json, string, tables
from readproof.orchestrator.gateway.dialects.fields import Kind, mapped

# Providers add hidden tokens for roles, tools and schemas, and publish no ceiling for them.
TOKENS_PER_MESSAGE = 32
TOKENS_PER_REQUEST = 256
TOKENS_FOR_TOOL_USE = 1_000
TOKENS_PER_SCREENSHOT = 1_200

_SAMPLED_CHARACTERS = 2_000_000
# Roughly where today's tokenizers split: a word, or a part of a long one; three digits; a few marks; any other letter.
_TOKEN = re.compile(
    r"[ _.]?(?:[A-Z]?[a-z]{1,9}|[A-Z]{1,3}| ?[\u00c0-\u052f]{1,4})|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n*|\s{1,16}|."
)


@dataclass(frozen=True)
class Size:
    """A request's size. `estimate` is from its `texts`, and is worked out only when the bound says too little."""

    bound: int
    texts: list[str]
    images: int

    def estimate(self) -> int:
        text = " ".join(self.texts)
        sample = text[:_SAMPLED_CHARACTERS]
        return _TOKEN.subn("", sample)[1] * len(text) // max(len(sample), 1) + self.images * TOKENS_PER_SCREENSHOT


@dataclass
class History:
    """What a caller's earlier calls show about the size of its next."""

    # The most tokens that each id of a reply or of its parts stands for, and that all the replies had.
    stored: dict[str, int] = field(default_factory=dict)
    output: int = 0
    # The latest request whose tokens the provider counted, with that count.
    counted: tuple[Size, int] | None = None

    def size_of(self, dialect: Dialect, body: Json) -> Size:
        """A byte-level tokenizer makes at most one token of each byte."""
        texts: list[str] = []
        images: list[int] = []
        kinds: set[Kind] = set()

        def visit(text: str, kind: Kind) -> str:
            kinds.add(kind)
            if kind == "image":
                images.append(dialect.most_tokens_of(text))
                return ""
            if kind != "opaque":
                texts.append(text)
            return text

        size = len(msgspec.json.encode(mapped(body, visit)))
        messages = sum(len(tables(body, name)) for name in ("messages", "input", "contents", "tools"))
        # The provider can turn an id or a signature back into all that the model thought.
        replayed = self.output if "opaque" in kinds else 0
        hidden = TOKENS_PER_REQUEST + TOKENS_PER_MESSAGE * messages + dialect.hidden_tokens(body, self.stored)
        hidden += TOKENS_FOR_TOOL_USE if body.get("tools") else 0
        return Size(max(FEWEST_INPUT_TOKENS, size + hidden + replayed) + sum(images), texts, len(images))

    def count(self, size: Size) -> int:
        """Of a request that has grown, the provider has counted all but what is new."""
        estimate = size.estimate()
        if self.counted is None or size.bound < self.counted[0].bound:
            return estimate
        return self.counted[1] + estimate - self.counted[0].estimate()

    def add(self, size: Size, answer: Json, usage: Usage, *, counted: bool) -> None:
        """`usage` is the worst case, unless the provider `counted` it."""
        self.output += usage.output
        self.stored |= {name: usage.output for item in tables(answer, "output") if (name := string(item, "id"))}
        if name := string(answer, "id"):
            self.stored[name] = usage.input + usage.output
        if counted:
            self.counted = (size, usage.input)
