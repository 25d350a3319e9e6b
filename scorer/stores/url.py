"""The store that is a database on a PostgreSQL, MySQL or MariaDB server."""

import re
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self
from urllib.parse import quote

import anyio
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.process.commands import InstanceEnv, fill
from readproof.journal.snapshot import Snapshot
from readproof.scorer.stores.address import Address, require_driver
from readproof.scorer.stores.base import BaseStore, StoreAccess
from readproof.scorer.stores.large.parts import PartReader
from readproof.scorer.stores.sql import RowCollector

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class UrlStore(BaseStore, frozen=True, tag="UrlStore"):
    """A database on a server. Its `url` may hold a password, so only `source` is ever shown."""

    settings: ClassVar[dict[str, Any]] = {"url": str}
    takes_query: ClassVar[bool] = True

    url: str

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        url = section.url.strip()
        try:
            if not _PLACEHOLDER.match(url):
                # A number can stand for any part.
                Address.parse(_PLACEHOLDER.sub("1", url))
        except ValueError as error:
            raise InputError(f"{place}.url: {error}") from None
        return cls(url)

    @property
    def placeholders(self) -> list[str]:
        return _PLACEHOLDER.findall(self.url)

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        """A placeholder at the start is a URL itself. Any other is one part of it, so it is encoded."""
        values = instance.env | instance.placeholders
        start = found.end() if (found := _PLACEHOLDER.match(self.url)) else 0
        url = fill(self.url[:start], values) + fill(self.url[start:], values, partial(quote, safe=":"))
        return replace(self, url=url)

    @property
    def source(self) -> str:
        with suppress(ValueError):
            return str(self.address())
        return "a url"

    def address(self) -> Address:
        if unknown := self.placeholders:
            raise ValueError(f"{{{unknown[0]}}} is neither a placeholder, a secret nor one of the app's variables")
        return Address.parse(self.url)

    async def read(self, access: StoreAccess) -> Snapshot:
        require_driver(self.address().dialect)
        return await anyio.to_thread.run_sync(self._read, access, abandon_on_cancel=True)

    @property
    def has_parts(self) -> bool:
        return not self.query and self.address().dialect == "postgresql"

    def read_parts(self, reader: PartReader) -> Snapshot:
        from readproof.scorer.stores.postgresql import read_parts

        return Snapshot(read_parts(self.address(), self.includes, reader))

    def _read(self, access: StoreAccess) -> Snapshot:
        # Imported here, since each needs its extra.
        if (address := self.address()).dialect == "postgresql":
            from readproof.scorer.stores.postgresql import read_query, read_tables
        else:
            from readproof.scorer.stores.mysql import read_query, read_tables
        if self.query:
            return Snapshot({self.table: read_query(address, self.query)})
        return Snapshot(read_tables(address, self.includes, RowCollector(stops_if_large=access.stops_if_large)))
