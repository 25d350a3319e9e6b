"""The lock by which all readproof commands on a machine take turns at one staging server."""

import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

import anyio

from readproof.common.digests import digest_bytes
from readproof.workers.sandbox.app import Site

# Not TMPDIR or a home folder, in which two commands or two users could differ.
_FOLDER = "/tmp"
_POLL_SECONDS = 0.02


@asynccontextmanager
async def holding(url: str) -> AsyncIterator[None]:
    """It ends with its process, however that ends."""
    name = f"{_FOLDER}/readproof-staging-{digest_bytes(Site.at(url).identity.encode())[:16]}"
    with ExitStack() as held:
        # Whoever is next holds this, so that a command which has just had its turn cannot go again first.
        with ExitStack() as waiting:
            await _lock(f"{name}.next", waiting)
            await _lock(f"{name}.lock", held)
        yield


async def _lock(path: str, stack: ExitStack) -> None:
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL))
        os.chmod(path, 0o444)  # noqa: PTH101
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    stack.callback(os.close, descriptor)
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await anyio.sleep(_POLL_SECONDS)
