"""The store that is an endpoint of the app."""

import re
from http.client import HTTPException
from typing import Any, ClassVar, Self
from urllib.parse import quote, urlsplit

import anyio
from msgspec import field
from msgspec.structs import replace

from readproof.common.errors import InputError, describe
from readproof.common.http import get
from readproof.common.process.commands import InstanceEnv, fill
from readproof.journal.snapshot import MAX_READ_BYTES, Snapshot
from readproof.scorer.stores.base import READ_SECONDS, BaseStore, StoreAccess, check_size, parse_tables


class HttpStore(BaseStore, frozen=True, tag="HttpStore"):
    """An endpoint that answers with JSON. It is sent the read-back credential, unless `headers` replace that."""

    settings: ClassVar[dict[str, Any]] = {"http": str, "headers": dict[str, str], "public": bool}

    url: str
    headers: dict[str, str] = field(default_factory=dict)
    # Whether the browser may reach it. None leaves that to `workers/sandbox/wire/hidden.py`.
    public: bool | None = None
    # Once it is bound to an https server: a file of further certificates to trust.
    ca: str = ""

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        return cls(url_path(section.http, f"{place}.http"), section.headers or {}, section.public)

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        headers = {name: fill(value, instance.variables) for name, value in self.headers.items()}
        return replace(self, url=origin + fill(self.url, instance.variables, quote), headers=headers)

    def asked_with(self, headers: dict[str, str], ca: str) -> Self:
        """What the instance needs in any request. The store's own headers win."""
        return replace(self, headers=headers | self.headers, ca=ca)

    async def read(self, access: StoreAccess) -> Snapshot:
        body = await anyio.to_thread.run_sync(self._get, access.credential, abandon_on_cancel=True)
        check_size(len(body))
        return parse_tables(body, self.table)

    def _get(self, credential: str) -> bytes:
        try:
            headers = {"Authorization": f"Bearer {credential}"} | self.headers
            with get(self.url, headers, READ_SECONDS, self.ca) as response:
                if not 200 <= response.status < 300:
                    raise ValueError(f"{urlsplit(self.url).path} answered {response.status}")
                return response.read(MAX_READ_BYTES + 1)
        except HTTPException as error:
            raise ValueError(describe(error)) from None

    @property
    def private_url(self) -> str:
        return self.url


def url_path(address: str, place: str) -> str:
    path = re.sub(r"^http://(127\.0\.0\.1|localhost):\{port\}/?", "/", address)
    if not path.startswith("/") or not path.isprintable():
        raise InputError(f"{place}: give a path on the app, such as /login; a running server is named by app.url")
    return path
