"""A model as the user configured it: where it is, what it costs, and the most that a call can cost."""

import os
from dataclasses import dataclass
from decimal import Decimal

import httpx
import msgspec

from readproof.common.errors import InputError
from readproof.orchestrator.gateway.budget.prices import Price
from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.gateway.dialects.base import Dialect
from readproof.orchestrator.gateway.dialects.chat import Chat, Usage

# Providers add hidden tokens for roles and schemas, and publish no ceiling for them.
TOKENS_PER_MESSAGE = 32
TOKENS_PER_REQUEST = 256
FEWEST_INPUT_TOKENS = 2_000

_MILLION = Decimal(1_000_000)


@dataclass(frozen=True)
class Model:
    """A model that the gateway can call: its dialect, its prices and its token limits."""

    name: str
    dialect: Dialect
    price: Price
    max_input_tokens: int
    max_output_tokens: int
    reasoning_effort: str | None = None
    max_rollout_calls: int | None = None

    def max_text_tokens(self, chat: Chat) -> int:
        """A byte-level tokenizer makes at most one token of each byte."""
        texts = [part for message in chat.messages for part in message.parts if isinstance(part, str)]
        tools = [chat.tools, chat.tuning, [(m.calls, m.tool_call_id) for m in chat.messages]] if chat.uses_tools else []
        size = len(msgspec.json.encode([chat.system, texts, chat.schema, *tools]))
        framing = TOKENS_PER_MESSAGE * (len(chat.messages) + len(chat.tools) + 1) + TOKENS_PER_REQUEST
        return max(FEWEST_INPUT_TOKENS, size + framing)

    def max_cost_of(self, chat: Chat) -> Decimal:
        return self.max_cost(self.max_text_tokens(chat) + chat.images * self.dialect.image_tokens, chat.max_tokens)

    def max_cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        """With no cache hit, and every surcharge that can come unasked."""
        written = input_tokens if self.dialect.writes_cache_unasked else 0
        return self.cost(Usage(input_tokens, output_tokens, cache_write=written, surcharged=True))

    def cost(self, usage: Usage) -> Decimal:
        written = min(usage.cache_write, usage.input)
        read = min(usage.cache_read, usage.input - written)
        fresh = usage.input - read - written + written * self.dialect.cache_write_rate
        total = fresh * self.price.input + read * self.price.cached + usage.output * self.price.output
        return total * (self.dialect.surcharge if usage.surcharged else 1) / _MILLION

    def key(self) -> str:
        """Read when it is needed, so that no struct which is logged or stored ever holds it."""
        variables = self.dialect.key_variables
        for variable in variables:
            if key := os.environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise InputError(f"{variable} holds a character that no key has")
                return key
        if self.dialect.base_url is None:
            raise InputError(f"{self.name} needs a key: set {' or '.join(variables)}")
        return ""


def dialect_for(name: str, base_url: str | None, limit_field: str | None) -> Dialect:
    kind, _, model = name.partition("/")
    if kind not in DIALECTS or not model:
        raise InputError(
            f"model {name!r} is not PROVIDER/NAME, where PROVIDER is one of {', '.join(DIALECTS)}; "
            "for a compatible server, give openai/NAME and --base-url"
        )
    if base_url is not None:
        _check_url(base_url)
    return DIALECTS[kind](model, base_url, limit_field)


def _check_url(url: str) -> None:
    # The address is never quoted back: it may be wrong because it holds a secret.
    try:
        parts = httpx.URL(url)
        usable = parts.scheme in ("http", "https") and bool(parts.host) and 0 < (parts.port or 1) < 65536
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise InputError("--base-url must be an http or https address, such as http://127.0.0.1:8080/v1")
    if parts.userinfo or parts.query or parts.fragment:
        raise InputError("--base-url is recorded in the run, so it cannot hold a login or a query; set the key instead")
