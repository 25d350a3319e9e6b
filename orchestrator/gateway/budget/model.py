"""A model as the user configured it: where it is, what it costs, and the most that a call can cost."""

import os
from dataclasses import dataclass
from decimal import Decimal

import httpx

from readproof.common.errors import InputError
from readproof.orchestrator.gateway.budget.prices import Price
from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.gateway.dialects.base import Dialect, MainDialect
from readproof.orchestrator.gateway.dialects.chat import Usage

FEWEST_INPUT_TOKENS = 2_000

# Multiples of a price: for a cache entry that is kept for an hour or more, and for the priority tier.
_LONG_CACHE_RATE = 2
_PRIORITY_RATE = 2
_MILLION = Decimal(1_000_000)


@dataclass(frozen=True)
class Model:
    """A model that the gateway can call: its dialect, its prices and its token limits."""

    name: str
    dialect: MainDialect
    price: Price
    max_input_tokens: int
    max_output_tokens: int
    reasoning_effort: str | None = None
    max_rollout_calls: int | None = None

    def speaking(self, spoken: type[Dialect]) -> Dialect:
        """The dialect in which a call goes to this model: the agent's own, if the provider has it."""
        own = self.dialect
        is_other = spoken is not type(own) and spoken.provider == own.provider
        return spoken(own.model, own.base_url, own.limit_field) if is_other else own

    def max_cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        return self.cost(self.worst_usage(input_tokens, output_tokens))

    def worst_usage(self, input_tokens: int, output_tokens: int, *, marked: bool = False, long: bool = False) -> Usage:
        """With no cache hit, and every surcharge that can come unasked. A request may be `marked` for the cache."""
        written = input_tokens if marked or self.dialect.writes_cache_unasked else 0
        return Usage(input_tokens, output_tokens, 0, written, written if long else 0, surcharged=True)

    def cost(self, usage: Usage) -> Decimal:
        price, dialect = self.price.at(usage.input), self.dialect
        written = min(usage.cache_write, usage.input)
        long = min(usage.long_cache_write or 0, written)
        read = min(usage.cache_read, usage.input - written)
        write_price = max(price.cache_write or price.input * dialect.cache_write_rate, price.input)
        total = (
            (usage.input - read - written) * price.input
            + read * price.cached
            + (written - long) * write_price
            + long * max(write_price, price.input * _LONG_CACHE_RATE)
            + usage.output * price.output
        )
        return total * dialect.surcharge(usage) * (_PRIORITY_RATE if usage.priority else 1) / _MILLION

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


def dialect_for(name: str, base_url: str | None, limit_field: str | None) -> MainDialect:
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
