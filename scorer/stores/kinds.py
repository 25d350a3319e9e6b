"""The table of the kinds of store."""

from typing import ClassVar, get_args

import msgspec

from readproof.journal.snapshot import Snapshot
from readproof.scorer.stores.base import BaseStore, StoreAccess
from readproof.scorer.stores.command import CommandStore
from readproof.scorer.stores.files import FileStore
from readproof.scorer.stores.http import HttpStore
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.scorer.stores.url import UrlStore

Store = SqliteStore | UrlStore | HttpStore | CommandStore | FileStore
# By the key of `[[store]]` that selects each.
STORE_KINDS: dict[str, type[Store]] = {next(iter(kind.settings)): kind for kind in get_args(Store)}


class RemoteStore(BaseStore, frozen=True, tag=True):
    """All the stores of a rollout on another machine, which are read there when the reward worker asks."""

    # Each of its parts has a deadline where it is read.
    read_seconds: ClassVar[float | None] = None

    rollout: int

    async def read(self, access: StoreAccess) -> Snapshot:
        return msgspec.json.decode(await access.read_remote(self.rollout), type=Snapshot)


Readable = Store | RemoteStore
