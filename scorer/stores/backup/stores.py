"""The backup of an instance's stores, of the kinds that have one."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import anyio
from msgspec.structs import replace

from readproof.common.errors import PlatformError, describe
from readproof.scorer.stores.address import require_driver
from readproof.scorer.stores.backup import files, sqlite
from readproof.scorer.stores.files import FileStore
from readproof.scorer.stores.kinds import Store
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.scorer.stores.url import UrlStore

T = TypeVar("T")


def can_back_up(store: Store) -> bool:
    return isinstance(store, SqliteStore | UrlStore | FileStore)


@dataclass(frozen=True)
class Backup:
    """What some stores held at one moment: their files, and the rows and sequences of their databases.

    That is each whole database, whatever `skip` and `query` say. On a server, the schema is not put back.
    Its errors are `PlatformError`, and hold no password.
    """

    _parts: list[tuple[Store, Callable[[], None]]]

    @classmethod
    async def save(cls, stores: Sequence[Store], folder: Path) -> Self:
        """Of bound stores, less those that `can_back_up` refuses. `folder` must last as long as the backup."""
        wholes: list[Store] = []
        for store in filter(can_back_up, stores):
            if (whole := replace(store, prefix="", table="", keys={}, skip=(), query="")) not in wholes:
                wholes.append(whole)
        return cls([(store, await _in_thread(partial(_save, store, folder), store, "saved")) for store in wholes])

    async def restore(self) -> None:
        for store, restore in self._parts:
            await _in_thread(restore, store, "restored")


def _save(store: Store, parent: Path) -> Callable[[], None]:
    folder = Path(tempfile.mkdtemp(prefix="backup-", dir=parent))
    if isinstance(store, FileStore):
        return files.save(store, folder)
    if isinstance(store, SqliteStore):
        return sqlite.save(Path(store.path), folder)
    assert isinstance(store, UrlStore)
    require_driver((address := store.address()).dialect)
    # Imported here, since each needs its extra.
    if address.dialect == "postgresql":
        from readproof.scorer.stores.backup.postgresql import save
    else:
        from readproof.scorer.stores.backup.mysql import save
    return save(address, folder)


async def _in_thread(work: Callable[[], T], store: Store, done: str) -> T:
    """Never abandoned, or it could still be writing when the next rollout starts."""
    try:
        return await anyio.to_thread.run_sync(work)
    except (OSError, ValueError) as error:
        cause = str(error) if type(error) is ValueError else describe(error)
        raise PlatformError(f"the store could not be {done}: {cause} ({store.source})") from None
