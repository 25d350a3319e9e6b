"""The kinds of store. An app's own description has relative paths and placeholders, which a sandbox fills in."""

from msgspec import Struct

READ_SECONDS = 30


class _Store(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`table` names a store that is one list of rows. `skip` holds patterns of tables that are not read."""

    prefix: str = ""
    table: str = ""
    keys: dict[str, tuple[str, ...]] = {}
    skip: tuple[str, ...] = ()


class HttpStore(_Store, frozen=True, tag=True):
    """An endpoint that answers with JSON. It is sent the read-back credential, unless `headers` replace that."""

    url: str
    headers: dict[str, str] = {}


class SqliteStore(_Store, frozen=True, tag=True):
    path: str


class FileStore(_Store, frozen=True, tag=True):
    """A row for each file that `pattern` matches."""

    pattern: str
    folder: str = ""


class CommandStore(_Store, frozen=True, tag=True):
    """A program that prints JSON."""

    command: str | tuple[str, ...]
    folder: str = ""
    env: dict[str, str] = {}


Store = HttpStore | SqliteStore | FileStore | CommandStore


class RemoteStore(_Store, frozen=True, tag=True):
    """All the stores of a copy on another machine, which are read there when the reward worker asks."""

    job: int


Readable = Store | RemoteStore
