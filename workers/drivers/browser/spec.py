"""How a run's browser is set up."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from msgspec import Struct

from readproof.journal.steps import HEIGHT, WIDTH

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


class BrowserSpec(Struct, frozen=True, omit_defaults=True):
    """What a page is told about its browser, and the `allow`ed origins that it can reach beside the app's own."""

    viewport: tuple[int, int] = (WIDTH, HEIGHT)
    locale: str = "en-US"
    timezone: str = "UTC"
    allow: tuple[str, ...] = ()

    def addresses(self, origin: str | None) -> list[str]:
        """All that a page of the app at `origin` reaches directly. An app on loopback may call itself localhost."""
        own = [address_of(origin), address_of(origin).replace("127.0.0.1:", "localhost:")] if origin else []
        return [*own, *map(address_of, self.allow)]

    def blocks(self, origin: str | None, url: str, aliases: Iterable[str] = ()) -> bool:
        if urlsplit(url).scheme not in _DEFAULT_PORTS:
            return False
        address = address_of(url)
        reached = (*self.addresses(origin), *aliases)
        return not any(address == known or fnmatchcase(address, known) for known in reached)


def address_of(url: str) -> str:
    """As HOST:PORT, which is the same for a site's pages and its WebSockets."""
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"{host}:{parts.port or _DEFAULT_PORTS[parts.scheme]}"


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme.replace('ws', 'http')}://{parts.netloc.rpartition('@')[2]}"
