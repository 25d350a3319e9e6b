"""Looking a model up in the price list that the package `genai-prices` ships. Nothing here uses the network."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.metadata import version
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec.structs import replace

from readproof.journal.ledger import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

__all__ = ["Price", "is_listed_server", "listed_price"]


def listed_price(model: str, server: str) -> Price | None:
    """What `server` charges for `model` from today on. None if the list does not say, or if tokens do not bound it."""
    from genai_prices.data import providers

    provider = _provider(server)
    info = provider.find_model(model.removeprefix("models/"), all_providers=providers) if provider else None
    if info is None:
        return None
    today = datetime.now(UTC).date()
    dated = (
        [getattr(entry.constraint, "start_date", today) for entry in info.prices]
        if isinstance(info.prices, list)
        else []
    )
    prices = []
    for day in sorted({today, *(day for day in dated if day > today)}):
        if not (found := _prices_on(info, day)):
            return None
        prices += [replace(price, since=day if day > today else None) for price in found]
    return replace(prices[0], others=tuple(prices[1:]), source=f"genai-prices {version('genai-prices')}")


def is_listed_server(server: str) -> bool:
    return _provider(server) is not None


def _provider(server: str) -> "Provider | None":
    # The bundled data, and not the package's snapshot, which other code in this process can have it download.
    from genai_prices.data import providers

    # OpenAI's regional hosts have its prices, and the gateway adds their surcharge.
    server = re.sub(r"^https://\w+\.api\.openai\.com", "https://api.openai.com", server)
    parts = urlsplit(server)
    for provider in providers:
        # A pattern must cover the whole host. On Azure a model's name is whatever its owner called the deployment.
        found = re.match(provider.api_pattern, server)
        if found and found.end() >= len(f"{parts.scheme}://{parts.hostname}") and provider.id != "azure":
            return provider
    return None


def _prices_on(info: "ModelInfo", day: date) -> list[Price]:
    """One for each length of request, shortest first. A price that varies with the hour is taken at its highest."""
    hours = [info.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
    if any(not rates.input_mtok or not rates.output_mtok or rates.requests_kcount for rates in hours):
        return []
    starts = {tier.start for rates in hours for rate in vars(rates).values() for tier in getattr(rate, "tiers", ())}
    prices = []
    for start in sorted({0, *starts}):
        fresh = _highest(hours, start, "input_mtok", "input_image_mtok")
        output = _highest(hours, start, "output_mtok", "output_reasoning_mtok", "output_image_mtok")
        cached = _highest(hours, start, "cache_read_mtok", "cache_image_read_mtok") or fresh
        # Some providers list as a write only the fee for storage, which comes on top of the input price.
        written = _highest(hours, start, "cache_write_mtok")
        written += fresh if 0 < written < fresh else 0
        prices.append(Price(fresh, output, min(cached, fresh), written or None, above=start))
    return prices


def _highest(hours: "list[ModelPrice]", start: int, *keys: str) -> Decimal:
    """Over the tiers up to `start` too, so that overestimating a request's length never underestimates its cost."""
    amounts = [Decimal(0)]
    for rate in (getattr(rates, key) for rates in hours for key in keys):
        if isinstance(rate, Decimal):
            amounts.append(rate)
        elif rate is not None:
            amounts += [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)]
    return max(amounts)
