"""The Store interface: what every kind of store has, and the helpers that the kinds share."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError
from readproof.common.files import MIB
from readproof.common.process.commands import InstanceEnv
from readproof.journal.snapshot import MAX_READ_BYTES, Row, Snapshot, Table, storable
from readproof.scorer.stores.large.parts import PartReader

READ_SECONDS = 30
LOCK_SECONDS = 15
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class StoreAccess:
    """What a read may need: the read-back credential, and a way to have another machine read a rollout's stores.

    With `stops_if_large`, a read gives up with `StoreIsLarge` as soon as it is clear that `read_parts` is cheaper.
    """

    credential: str
    read_remote: Callable[[int], Awaitable[bytes]]
    stops_if_large: bool = False


class StoreIsLarge(Exception):
    """The signal that a store is to be read by its parts."""


class BaseStore(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One place where an app keeps records: a `[[store]]` of the experiment file.

    Its fields and its tag are part of the app's digest, so changing either keeps stored runs from resuming.
    """

    # The keys of `[[store]]` that belong to this kind, with their types. The first one selects the kind.
    settings: ClassVar[dict[str, Any]]
    # Whether it is read from the instance's folder, which an image must then mount.
    in_folder: ClassVar[bool] = False
    takes_query: ClassVar[bool] = False
    read_seconds: ClassVar[float | None] = READ_SECONDS

    prefix: str = ""
    # The name for a store that is one list of rows.
    table: str = ""
    keys: dict[str, tuple[str, ...]] = {}
    # Patterns of tables that are not read.
    skip: tuple[str, ...] = ()
    # A SELECT statement whose rows are read, as `table`, instead of a database's tables.
    query: str = ""

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        """From a `[[store]]` whose attributes are its `settings`. `place` names it in an error."""
        raise NotImplementedError

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        """This store as one instance has it, with its paths and placeholders filled in."""
        raise NotImplementedError

    async def read(self, access: StoreAccess) -> Snapshot:
        """Every record of a bound store, at one moment. Raises `ValueError` or `OSError` with the cause."""
        raise NotImplementedError

    @property
    def has_parts(self) -> bool:
        """Whether it can tell which of its rows are as they were, without reading them."""
        return False

    def read_parts(self, reader: PartReader) -> Snapshot:
        """What `read` gives, for a store that `has_parts`. It blocks."""
        raise NotImplementedError

    @property
    def private_url(self) -> str | None:
        """The address on the app at which it is read, which the browser must not reach."""
        return None

    @property
    def source(self) -> str:
        """Where it is read from, for an error."""
        return urlsplit(self.private_url or "").path

    def includes(self, table: str) -> bool:
        return not any(fnmatchcase(table, pattern) for pattern in self.skip)


def check_size(size: int, advice: Callable[[], str] = lambda: "have it send fewer tables or rows") -> None:
    if size > MAX_READ_BYTES:
        raise ValueError(f"it is larger than {MAX_READ_BYTES // MIB} MiB; {advice()}, or use a smaller seed")


def folder_path(written: str, place: str) -> str:
    path = PurePosixPath(written.removeprefix("{dir}/"))
    if path.is_absolute() or ".." in path.parts or not path.parts or "{here}" in path.parts:
        raise InputError(f"{place}: give a path inside the instance's folder; nothing else is read")
    return str(path)


def plain_value(value: object) -> object:
    """Bytes are text if they can be, and otherwise stand as their digest."""
    if not isinstance(value, bytes):
        return storable(value)
    try:
        if len(value) <= MIB:
            return value.decode()
    except UnicodeDecodeError:
        pass
    return f"sha256:{digest_bytes(value)}"


def parse_tables(body: bytes, table: str) -> Snapshot:
    """JSON that is a list of rows, an object of such lists, or our own form with keys and a write log."""
    document = _decode(body.decode("utf-8-sig"))
    if isinstance(document, dict) and isinstance(document.get("tables"), dict):
        return msgspec.convert(document, Snapshot)
    if not isinstance(document, dict):
        if not table:
            raise ValueError('it is one list of rows, so it needs a name: add table = "..." to its [[store]]')
        document = {table: document}
    return Snapshot({name: _table(name, value) for name, value in document.items()})


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        # Python writes NaN and Infinity, and SQLite 1e999, though neither is JSON that msgspec reads.
        try:
            lenient = json.loads(text, parse_constant=str, parse_float=lambda digits: storable(float(digits)))
        except json.JSONDecodeError:
            raise error from None
        return msgspec.json.decode(json.dumps(lenient))


def _table(name: str, value: object) -> Table:
    # PostgreSQL's json_agg gives null for no rows. Anything else beside the lists, such as a count, can change too.
    if not isinstance(value, list | None):
        return Table([{"name": name} | value if isinstance(value, dict) else {"name": name, "value": value}], ("name",))
    rows: list[Row] = [item if isinstance(item, dict) else {"value": item} for item in value or ()]
    return Table(rows, ("id",) if rows and all("id" in row for row in rows) else ())
