"""One read of all of a copy's stores."""

import os
import signal
import sqlite3
import subprocess
import tempfile
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import anyio
import httpx
import msgspec
from msgspec.structs import replace

from readproof.common.digests import digest_bytes
from readproof.common.errors import PlatformError, describe, nearest
from readproof.common.secrets import Secrets
from readproof.journal.snapshot import MAX_READ_BYTES, Snapshot, Table
from readproof.scorer.stores import documents
from readproof.scorer.stores.kinds import (
    READ_SECONDS,
    CommandStore,
    FileStore,
    HttpStore,
    Readable,
    RemoteStore,
    SqliteStore,
)
from readproof.scorer.stores.local import TooLarge, read_files, read_sqlite


class StoreReader:
    """`fetch` is given a far store's job and the credential."""

    def __init__(
        self, credential: str, secrets: Secrets, fetch: Callable[[int, str], Awaitable[bytes]] | None = None
    ) -> None:
        self._credential = credential
        self._fetch = fetch
        self.credential_digest = digest_bytes(credential.encode())
        self._secrets = secrets
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {credential}"},
            # A proxy from the environment must not get the credential, and copies speak plain HTTP.
            trust_env=False,
            verify=False,
            timeout=None,
            # A later copy can be given the port of an earlier one.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    async def read(self, stores: Sequence[Readable]) -> Snapshot:
        whole = Snapshot({})
        for number, store in enumerate(stores, 1):
            try:
                # A far store has this deadline for each of its parts, where they are read.
                with anyio.fail_after(None if isinstance(store, RemoteStore) else READ_SECONDS):
                    self._add(whole, await self._read(store), store)
            except PlatformError as error:
                raise PlatformError(self._secrets.hide(str(error))) from None
            except (httpx.HTTPError, OSError, ValueError, RecursionError, sqlite3.Error) as error:
                cause = str(error) if type(error) in (ValueError, TooLarge) else describe(error)
                which = f"store {number}" if len(stores) > 1 else "the store"
                raise PlatformError(self._secrets.hide(f"{which} could not be read: {cause}")) from None
        return whole

    async def _read(self, store: Readable) -> Snapshot:
        match store:
            case HttpStore():
                async with self._client.stream("GET", store.url, headers=store.headers) as response:
                    if not response.is_success:
                        raise ValueError(f"{response.url.path} answered {response.status_code}")
                    return documents.parse(await _all_of(response.aiter_bytes()), store.table)
            case CommandStore():
                return documents.parse(await _output_of(store), store.table)
            case RemoteStore():
                assert self._fetch is not None
                return msgspec.json.decode(await self._fetch(store.job, self._credential), type=Snapshot)
            case FileStore():
                return Snapshot(await anyio.to_thread.run_sync(read_files, store))
            case SqliteStore():
                if not (path := Path(store.path)).is_file():
                    raise ValueError(f"the copy has no file {path.name}")
                return Snapshot(await anyio.to_thread.run_sync(read_sqlite, path, lambda name: _wanted(name, store)))

    def _add(self, whole: Snapshot, part: Snapshot, store: Readable) -> None:
        _check_keys(part, store)
        for name, table in part.tables.items():
            if _wanted(name, store):
                if store.prefix + name in whole.tables:
                    raise ValueError(f'an earlier store also has a table {name}; give one a prefix = "..."')
                whole.tables[store.prefix + name] = Table(self._hidden(table.rows), store.keys.get(name, table.key))
        whole.log.extend(
            replace(write, table=store.prefix + write.table, old=self._hidden(write.old), new=self._hidden(write.new))
            for write in part.log
            if _wanted(write.table, store)
        )

    def _hidden(self, value: Any) -> Any:
        """An agent can type a password into any field, and reads are kept."""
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
        columns = {column for row in read.tables.get(name, Table([])).rows for column in row}
        if unknown := [column for column in key if columns and column not in columns]:
            raise ValueError(f"`keys`: table {name} has no column {unknown[0]!r}{nearest(unknown[0], columns)}")


def _wanted(table: str, store: Readable) -> bool:
    return not any(fnmatchcase(table, pattern) for pattern in store.skip)


async def _all_of(chunks: AsyncIterable[bytes]) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_READ_BYTES:
            raise TooLarge
    return bytes(body)


async def _output_of(store: CommandStore) -> bytes:
    with tempfile.TemporaryFile() as errors:
        async with await anyio.open_process(
            store.command,
            stdin=subprocess.DEVNULL,
            stderr=errors,
            cwd=store.folder,
            env=store.env,
            start_new_session=True,
        ) as process:
            try:
                assert process.stdout is not None
                body = await _all_of(process.stdout)
                code = await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if code:
            errors.seek(max(0, errors.tell() - 2000))
            raise ValueError(
                f"its command exited with {code}: {' '.join(errors.read().decode(errors='replace').split())}"
            )
    return body
