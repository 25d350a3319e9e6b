"""One read of all of an instance's stores."""

import dataclasses
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import anyio
from msgspec.structs import replace

from readproof.common.errors import PlatformError, describe, nearest
from readproof.common.secrets import Secrets
from readproof.journal.snapshot import Snapshot, Table
from readproof.scorer.stores.base import StoreAccess, StoreIsLarge
from readproof.scorer.stores.kinds import Readable
from readproof.scorer.stores.large.parts import LARGE_READ_SECONDS, PartReader

# One whose rows have all moved holds a digest of each.
_LARGE_READS_AT_ONCE = 4


async def _nothing_remote(rollout: int) -> bytes:
    raise PlatformError("there is no instance on another machine")


class StoreReader:
    """The reader that joins an instance's stores into one snapshot, with secrets hidden. It serves one app."""

    def __init__(
        self, credential: str, secrets: Secrets, read_remote: Callable[[int], Awaitable[bytes]] = _nothing_remote
    ) -> None:
        self._secrets = secrets
        self._access = StoreAccess(credential, read_remote)
        self._part_readers = defaultdict[int, PartReader](lambda: PartReader(self._hidden))
        self._large_reads = anyio.Semaphore(_LARGE_READS_AT_ONCE)

    async def read(self, stores: Sequence[Readable], *, by_parts: bool = False) -> Snapshot:
        """With `by_parts`, a large store's rows are `BaselineRows`, which cannot be sent to another process."""
        whole = Snapshot({})
        for number, store in enumerate(stores, 1):
            try:
                part_reader = self._part_readers[number] if by_parts and store.has_parts else None
                await anyio.to_thread.run_sync(self._add, whole, await self._read(store, part_reader), store)
            except PlatformError as error:
                raise PlatformError(self._secrets.hide(str(error))) from None
            except (OSError, ValueError, RecursionError) as error:
                cause = str(error) if type(error) is ValueError else describe(error)
                which = f"store {number}" if len(stores) > 1 else "the store"
                table = f"table {store.table} " if store.table else ""
                source = f" ({table}from {store.source})" if store.source else ""
                raise PlatformError(self._secrets.hide(f"{which} could not be read: {cause}{source}")) from None
        return whole

    async def _read(self, store: Readable, part_reader: PartReader | None) -> Snapshot:
        if not (part_reader and part_reader.is_in_use):
            with suppress(StoreIsLarge), anyio.fail_after(store.read_seconds):
                return await store.read(dataclasses.replace(self._access, stops_if_large=bool(part_reader)))
        assert part_reader
        async with self._large_reads:
            with anyio.fail_after(LARGE_READ_SECONDS):
                return await anyio.to_thread.run_sync(store.read_parts, part_reader, abandon_on_cancel=True)

    def _add(self, whole: Snapshot, part: Snapshot, store: Readable) -> None:
        _check_keys(part, store)
        for name, table in part.tables.items():
            if store.includes(name):
                if store.prefix + name in whole.tables:
                    raise ValueError(f'an earlier store also has a table {name}; give one a prefix = "..."')
                rows, defaults = self._hidden(table.rows), self._hidden(table.defaults)
                references = {
                    column: store.prefix + other
                    for column, other in table.references.items()
                    if other in part.tables and store.includes(other)
                }
                whole.tables[store.prefix + name] = Table(rows, store.keys.get(name, table.key), defaults, references)
        whole.log.extend(
            replace(write, table=store.prefix + write.table, old=self._hidden(write.old), new=self._hidden(write.new))
            for write in part.log
            if store.includes(write.table)
        )

    def _hidden(self, value: Any) -> Any:
        """An agent can type a password into any field, and reads are stored. `BaselineRows` are hidden already."""
        if not self._secrets.values:
            return value
        if isinstance(value, dict):
            return {name: self._hidden(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._hidden, value))
        if type(value) is int and str(value) in self._secrets.values.values():
            return self._secrets.hide(str(value))
        return self._secrets.hide(value) if isinstance(value, str) else value


def _check_keys(read: Snapshot, store: Readable) -> None:
    """A misspelt key would make all rows one. A table that is not there may only be empty so far."""
    for name, key in store.keys.items():
        if name not in read.tables and (hint := nearest(name, read.tables)):
            raise ValueError(f"`keys` names a table {name!r} that it does not have{hint}")
        columns = read.tables.get(name, Table([])).columns
        if unknown := [column for column in key if columns and column not in columns]:
            raise ValueError(f"`keys`: table {name} has no column {unknown[0]!r}{nearest(unknown[0], columns)}")
