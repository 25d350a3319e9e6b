"""The Ray executor. Ray places the actors, finds out when one is lost, and starts it again where there is room."""

import asyncio
import itertools
import logging
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import ray
from anyio.abc import TaskStatus
from msgspec import msgpack
from ray.exceptions import ActorUnavailableError, RayError
from starlette.types import Message
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError, PlatformError, describe, last_lines
from readproof.common.rpc import RpcChannel, Send
from readproof.orchestrator.gateway.endpoint import Endpoint
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.ray.actor import WorkerActor
from readproof.orchestrator.pool.executors.ray.link import CallingEnd
from readproof.orchestrator.pool.executors.ray.protocol import (
    FromNodeProxy,
    GatewayCall,
    NodeSpec,
    ResponsePart,
    code_digest,
    file_digests,
)
from readproof.workers.protocol import WorkerConfig

JOIN_SECONDS = 30
LEAVE_SECONDS = 30
# The wait for any room at all, which is long enough for an autoscaler or an image's first build.
FIRST_ACTOR_SECONDS = 600
# After the first actor is ready, the wait for the others.
OTHER_ACTORS_SECONDS = 15
_QUIET_SECONDS = 10
_POLL_SECONDS = 0.05


@dataclass(eq=False)
class ReadyActor:
    """A handle on a Ray actor that can take workers, with its node's name and how many it has."""

    actor: Any
    node: str
    workers: int = 0


class RemoteWorker:
    """The orchestrator's end of a worker on a Ray node."""

    name = "a worker"

    def __init__(self, executor: "RayExecutor", number: int, log: FilteringBoundLogger) -> None:
        self._executor = executor
        self._number = number
        self._log = log
        self._life = anyio.CancelScope()
        self.channel = RpcChannel(self.name, FromNodeProxy, self._handle)
        self.last_output = ""

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        ready = await self._executor.find_actor()
        self._log = self._log.bind(node=ready.node)
        ready.workers += 1
        actor, number = ready.actor, self._number
        try:
            await actor.open.remote(number)
        except RayError as error:
            raise PlatformError(f"a worker did not start on {ready.node}: {describe(error)}") from None
        serving = actor.serve.remote(number)
        link = CallingEnd(
            lambda *call: asyncio.wrap_future(actor.exchange.remote(number, *call).future()),
            partial(actor.close.remote, number),
        )
        try:
            with self._life:
                task_status.started()
                await self.channel.serve(link)
        finally:
            with anyio.move_on_after(LEAVE_SECONDS, shield=True), suppress(RayError):
                self._executor.leaks |= dict.fromkeys(f"on {ready.node}, {leak}" for leak in await serving)
            ready.workers -= 1

    def stop(self) -> None:
        self._life.cancel()

    async def _handle(self, message: FromNodeProxy, send: Send) -> ResponsePart | None:
        if isinstance(message, GatewayCall):
            return await self._executor.call_gateway(message, send)
        (self._log.info if message.level == "info" else self._log.warning)(**message.entry)
        self.last_output = last_lines(message.entry.get("text", "")) or self.last_output
        return None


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


class RayExecutor:
    """The executor on a Ray cluster. A worker goes to the ready actor that has fewest."""

    def __init__(
        self, config: WorkerConfig, gateway: Gateway | None, stop: anyio.Event, log: FilteringBoundLogger
    ) -> None:
        self.config = config
        self._gateway = gateway
        self._log = log
        self._stop = stop
        self._last_had_room = anyio.current_time()
        self._numbers = itertools.count()
        self._ready: list[ReadyActor] = []
        self._unfit: list[str] = []
        self._warned: set[str] = set()
        self.leaks: dict[str, None] = {}

    def new_worker(self, log: FilteringBoundLogger) -> RemoteWorker:
        return RemoteWorker(self, next(self._numbers), log)

    async def sweep(self, log: FilteringBoundLogger) -> None:
        """Each node's proxy sweeps its own machine."""

    async def keep_actor(self, spec: bytes) -> None:
        """Keeps one actor for as long as the run lasts."""
        # One CPU, though a worker can use two: half of a cluster then has room for all of the workers.
        options = {"num_cpus": 1, "max_restarts": -1, "max_concurrency": 10_000, "scheduling_strategy": "SPREAD"}
        actor: Any = ray.remote(WorkerActor).options(**options).remote()
        try:
            while True:
                with suppress(ActorUnavailableError):
                    node, unfit, warning = await actor.prepare.options(max_task_retries=-1).remote(spec)
                    if unfit:
                        return self._note_unfit(f"the Ray node {node} cannot be used: {unfit}")
                    if warning and node not in self._warned:
                        self._warned.add(node)
                        logging.getLogger("readproof").warning("Ray node %s: %s", node, warning)
                    await self._use(ReadyActor(actor, node))
        except RayError as error:
            cause = last_lines(str(error))
            self._note_unfit(f"Ray could not start an actor, which needs readproof on every node: {cause}")
        finally:
            ray.kill(actor)

    async def wait_for_actors(self, actors: int) -> None:
        with anyio.move_on_after(_QUIET_SECONDS) as quiet:
            await self.find_actor()
        if quiet.cancelled_caught:
            logging.getLogger("readproof").warning("Waiting for the Ray cluster to have a CPU free and a node ready.")
            await self.find_actor()
        with anyio.move_on_after(OTHER_ACTORS_SECONDS):
            while len(self._ready) < actors and not self._unfit:  # noqa: ASYNC110
                await anyio.sleep(_POLL_SECONDS)
        if self._unfit:
            raise InputError(self._unfit[0])

    async def _use(self, ready: ReadyActor) -> None:
        self._ready.append(ready)
        self._log.info("actor ready", node=ready.node)
        try:
            await ready.actor.watch.remote()
        except RayError as error:
            self._log.warning("actor lost", node=ready.node, cause=describe(error))
        finally:
            self._ready.remove(ready)
            self._last_had_room = anyio.current_time()

    def _note_unfit(self, cause: str) -> None:
        self._unfit.append(cause)
        self._log.warning("actor refused", cause=cause)

    async def find_actor(self) -> ReadyActor:
        """All who wait share one deadline, so that their waits do not add up."""
        while not self._ready:
            if self._unfit:
                raise InputError(self._unfit[0])
            if self._stop.is_set():
                raise PlatformError("it was asked to stop while it waited for the Ray cluster")
            if anyio.current_time() > self._last_had_room + FIRST_ACTOR_SECONDS:
                raise PlatformError(f"the Ray cluster had no free CPU for {FIRST_ACTOR_SECONDS} seconds")
            await anyio.sleep(_POLL_SECONDS)
        return min(self._ready, key=lambda ready: ready.workers)

    async def call_gateway(self, call: GatewayCall, send: Send) -> ResponsePart:
        """Straight into the endpoint, so that nothing an agent sends can choose another address."""
        unsent: list[dict[str, Any]] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": call.body}

        async def respond(message: Message) -> None:
            unsent.append(dict(message))
            if message.get("more_body"):
                await send(ResponsePart(unsent, is_last=False))
                unsent.clear()

        if self._gateway is None:
            raise InputError("this run has no model")
        scope = {"type": "http", "method": call.method, "path": call.path, "query_string": call.query}
        await Endpoint(self._gateway)(scope | {"headers": call.headers}, receive, respond)
        return ResponsePart(unsent, is_last=True)


@asynccontextmanager
async def open_ray_executor(
    config: WorkerConfig,
    files: Iterable[Path],
    actors: int,
    gateway: Gateway | None,
    stop: anyio.Event,
    log: FilteringBoundLogger,
) -> AsyncIterator[RayExecutor]:
    spec = msgpack.encode(NodeSpec(config, code_digest(), file_digests(files)))
    async with task_group() as tasks:
        executor = RayExecutor(config, gateway, stop, log)
        for _ in range(actors):
            tasks.start_soon(executor.keep_actor, spec)
        await executor.wait_for_actors(actors)
        yield executor
        tasks.cancel_scope.cancel()
