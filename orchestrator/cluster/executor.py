"""The Ray executor. Ray places the actors, finds out when one is lost, and starts it again where there is room."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx
import ray
from msgspec import msgpack
from ray.exceptions import ActorUnavailableError, RayError
from structlog.typing import FilteringBoundLogger

from readproof.orchestrator.cluster.actor import Station
from readproof.orchestrator.cluster.protocol import Begin, Call, Posting, Response, code_digest, file_digests
from readproof.orchestrator.cluster.remote import Place, RemoteWorker
from readproof.orchestrator.fleet.executor import FleetSpec
from readproof.orchestrator.gateway.endpoint import endpoint
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.groups import task_group
from readproof.scorer.errors import InputError, PlatformError, describe, last_line
from readproof.scorer.reward.protocol import Fetch
from readproof.workers.protocol import Conclude, FromWorker, Register, Tell

# The wait for any room at all, which is long enough for an autoscaler or an image's first build.
PLACE_SECONDS = 600
# After the first actor is ready, the wait for the others.
GATHER_SECONDS = 15
_QUIET_SECONDS = 10
_POLL_SECONDS = 0.05
_RELAYED_HEADERS = ("content-type", "x-should-retry")


class Cluster:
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
        actor: Any = ray.remote(Station).options(**options).remote()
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
    spec: FleetSpec, actors: int, gateway: Gateway | None, log: FilteringBoundLogger
) -> AsyncIterator[Cluster]:
    posting = msgpack.encode(Posting(spec.needs, code_digest(), file_digests(spec.files)))
    # Straight into the gateway's endpoint, so that nothing an agent sends can choose another address.
    transport = httpx.ASGITransport(endpoint(gateway)) if gateway else httpx.AsyncBaseTransport()
    async with httpx.AsyncClient(transport=transport, base_url="http://gateway") as client, task_group() as tasks:
        cluster = Cluster(client, spec.stop, log)
        for _ in range(actors):
            tasks.start_soon(cluster.hold_place, posting)
        await cluster.gather(actors)
        yield cluster
        tasks.cancel_scope.cancel()
