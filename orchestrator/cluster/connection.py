"""Joining a running Ray cluster. We never start one."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import anyio
import ray

from readproof.scorer.errors import InputError, describe

JOIN_SECONDS = 30


@asynccontextmanager
async def connected(address: str | None) -> AsyncIterator[int]:
    """Yields the cluster's CPUs. A connection that the calling program has made is used, and left open."""
    if ours := not ray.is_initialized():
        await _join(address or os.environ.get("RAY_ADDRESS") or "auto")
    try:
        if (cores := int(ray.cluster_resources().get("CPU", 0))) < 1:
            raise InputError("the Ray cluster has no CPU for a worker; add a node that has")
        yield cores
    finally:
        if ours:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(ray.shutdown)


async def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--ray-address cannot be {address!r}: give the head's HOST:PORT, and run on one of the nodes")
    cause = f"no answer in {JOIN_SECONDS} seconds"
    with anyio.move_on_after(JOIN_SECONDS):
        try:
            if host:
                # Ray itself would try for many minutes.
                await (await anyio.connect_tcp(host.strip("[]"), int(port))).aclose()
            # In a thread, where it also leaves our signal handlers alone.
            join = partial(ray.init, address, logging_level=logging.ERROR, log_to_driver=False)
            await anyio.to_thread.run_sync(join, abandon_on_cancel=True)
            return
        except OSError:
            cause = "nothing answers; start one with `ray start --head`"
        except Exception as error:  # noqa: BLE001 - Ray has no one base for these
            cause = describe(error)
    raise InputError(f"cannot join a Ray cluster at {address}: {cause}")
