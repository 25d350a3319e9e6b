"""The store that is an endpoint of the app."""

import re
from typing import Any, ClassVar, Self
from urllib.parse import quote

from msgspec import field
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.process.commands import InstanceEnv, fill
from readproof.journal.snapshot import Snapshot
from readproof.scorer.stores.base import BaseStore, Connections, parse_tables, read_all


class HttpStore(BaseStore, frozen=True, tag="HttpStore"):
    """An endpoint that answers with JSON. It is sent the read-back credential, unless `headers` replace that."""

    settings: ClassVar[dict[str, Any]] = {"http": str, "headers": dict[str, str]}

    url: str
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        return cls(url_path(section.http, f"{place}.http"), section.headers or {})

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        headers = {name: fill(value, instance.variables) for name, value in self.headers.items()}
        return replace(self, url=origin + fill(self.url, instance.variables, quote), headers=headers)

    async def read(self, connections: Connections) -> Snapshot:
        async with connections.http.stream("GET", self.url, headers=self.headers) as response:
            if not response.is_success:
                raise ValueError(f"{response.url.path} answered {response.status_code}")
            return parse_tables(await read_all(response.aiter_bytes()), self.table)

    @property
    def private_url(self) -> str:
        return self.url


def url_path(address: str, place: str) -> str:
    path = re.sub(r"^http://(127\.0\.0\.1|localhost):\{port\}/?", "/", address)
    if not path.startswith("/") or not path.isprintable():
        raise InputError(f"{place}: give a path on the app, such as /login; readproof attaches to no running system")
    return path
