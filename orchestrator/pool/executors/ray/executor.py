"""Joining a running Ray cluster. We never start one."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
import httpx
import ray
from msgspec import msgpack
from ray.exceptions import ActorUnavailableError, RayError
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError, PlatformError, describe, last_line
from readproof.orchestrator.gateway.endpoint import endpoint
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.ray.actor import WorkerActor
from readproof.orchestrator.pool.executors.ray.protocol import (
    Begin,
    Call,
    NodeSpec,
    Response,
    code_digest,
    file_digests,
)
from readproof.orchestrator.pool.executors.ray.remote import Place, RemoteWorker
from readproof.orchestrator.pool.spec import PoolSpec
from readproof.scorer.reward.protocol import Fetch
from readproof.workers.protocol import Conclude, FromWorker, Register, Tell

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


# The wait for any room at all, which is long enough for an autoscaler or an image's first build.
PLACE_SECONDS = 600
# After the first actor is ready, the wait for the others.
GATHER_SECONDS = 15
_QUIET_SECONDS = 10
_POLL_SECONDS = 0.05
_RELAYED_HEADERS = ("content-type", "x-should-retry")


class RayExecutor:
    """A worker goes to the ready actor that has fewest, so the others stand in for one that is lost."""

    greeting = Begin()

    def __init__(self, gateway: httpx.AsyncClient, stop: anyio.Event, log: FilteringBoundLogger) -> None:
        self._gateway = gateway
        self._log = log
        self._stop = stop
        self._last_had_room = anyio.current_time()
        self._places: list[Place] = []
        self._unfit: list[str] = []
        self._holders: dict[int, RemoteWorker] = {}
        self.leaks: dict[str, None] = {}

    def new_worker(self, tell: Tell, log: FilteringBoundLogger) -> RemoteWorker:
        async def noting_copies(message: FromWorker) -> None:
            if isinstance(message, Register):
                self._holders[message.job] = worker
            await tell(message)
            if isinstance(message, Conclude):
                del self._holders[message.job]

        worker = RemoteWorker(self._find_place, noting_copies, self._call, self.leaks, log)
        return worker

    async def sweep(self, log: FilteringBoundLogger) -> None:
        """Each outpost sweeps its own machine."""

    async def fetch(self, request: Fetch) -> bytes:
        if request.job not in self._holders:
            raise PlatformError("the store could not be read: its worker has ended")
        return await self._holders[request.job].channel.ask(request, bytes)

    async def hold_place(self, posting: bytes) -> None:
        """Keeps one actor for as long as the run lasts."""
        # One CPU, though a worker can use two: half of a cluster then has room for all of the workers.
        options = {"num_cpus": 1, "max_restarts": -1, "max_concurrency": 10_000, "scheduling_strategy": "SPREAD"}
        actor: Any = ray.remote(WorkerActor).options(**options).remote()
        try:
            while True:
                with suppress(ActorUnavailableError):
                    node, unfit = await actor.prepare.options(max_task_retries=-1).remote(posting)
                    if unfit:
                        return self._note_unfit(f"the Ray node {node} cannot be used: {unfit}")
                    await self._stand(Place(actor, node))
        except RayError as error:
            cause = last_line(str(error))
            self._note_unfit(f"Ray could not start an actor, which needs readproof on every node: {cause}")
        finally:
            ray.kill(actor)

    async def gather(self, actors: int) -> None:
        with anyio.move_on_after(_QUIET_SECONDS) as quiet:
            await self._find_place()
        if quiet.cancelled_caught:
            logging.getLogger("readproof").warning("Waiting for the Ray cluster to have a CPU free and a node ready.")
            await self._find_place()
        with anyio.move_on_after(GATHER_SECONDS):
            while len(self._places) < actors and not self._unfit:  # noqa: ASYNC110
                await anyio.sleep(_POLL_SECONDS)
        if self._unfit:
            raise InputError(self._unfit[0])

    async def _stand(self, place: Place) -> None:
        self._places.append(place)
        self._log.info("actor ready", node=place.node)
        try:
            await place.actor.stand.remote()
        except RayError as error:
            self._log.warning("actor lost", node=place.node, cause=describe(error))
        finally:
            self._places.remove(place)
            self._last_had_room = anyio.current_time()

    def _note_unfit(self, cause: str) -> None:
        self._unfit.append(cause)
        self._log.warning("actor refused", cause=cause)

    async def _find_place(self) -> Place:
        """All who wait share one deadline, so that their waits do not add up."""
        while not self._places:
            if self._unfit:
                raise InputError(self._unfit[0])
            if self._stop.is_set():
                raise PlatformError("it was asked to stop while it waited for the Ray cluster")
            if anyio.current_time() > self._last_had_room + PLACE_SECONDS:
                raise PlatformError(f"the Ray cluster had no free CPU for {PLACE_SECONDS} seconds")
            await anyio.sleep(_POLL_SECONDS)
        return min(self._places, key=lambda place: place.workers)

    async def _call(self, call: Call) -> Response:
        """The gateway checks the rollout's token, as it does for any caller."""
        headers = [(b"Authorization", call.authorization.encode("latin-1"))]
        answer = await self._gateway.request(call.method, call.path.lstrip("/"), content=call.body, headers=headers)
        relayed = {name: answer.headers[name] for name in _RELAYED_HEADERS if name in answer.headers}
        return Response(answer.status_code, relayed, answer.content)


@asynccontextmanager
async def open_cluster(
    spec: PoolSpec, actors: int, gateway: Gateway | None, log: FilteringBoundLogger
) -> AsyncIterator[RayExecutor]:
    posting = msgpack.encode(NodeSpec(spec.needs, code_digest(), file_digests(spec.files)))
    # Straight into the gateway's endpoint, so that nothing an agent sends can choose another address.
    transport = httpx.ASGITransport(endpoint(gateway)) if gateway else httpx.AsyncBaseTransport()
    async with httpx.AsyncClient(transport=transport, base_url="http://gateway") as client, task_group() as tasks:
        cluster = RayExecutor(client, spec.stop, log)
        for _ in range(actors):
            tasks.start_soon(cluster.hold_place, posting)
        await cluster.gather(actors)
        yield cluster
        tasks.cancel_scope.cancel()
