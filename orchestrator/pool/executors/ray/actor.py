"""What runs on a Ray node: the actor, and in it a proxy for each worker."""

import hmac
import math
import socket
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import anyio
import msgspec
import structlog
from anyio.abc import TaskGroup, TaskStatus, UNIXSocketStream
from msgspec import msgpack
from msgspec.structs import replace
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope
from starlette.types import Send as Respond

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError, PlatformError, ReadproofError
from readproof.common.rpc import PeerGone, RpcChannel, Send
from readproof.common.secrets import Secrets
from readproof.common.serving import served
from readproof.orchestrator.gateway.endpoint import read_body, refusal
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.executors.ray.link import ActorEnd
from readproof.orchestrator.pool.executors.ray.protocol import (
    GatewayCall,
    LogEntry,
    NodeSpec,
    ResponsePart,
    ToNodeProxy,
    code_digest,
    file_digests,
)
from readproof.scorer.reward.protocol import ReadRemoteStore
from readproof.scorer.stores.kinds import Readable, RemoteStore
from readproof.scorer.stores.reader import StoreReader
from readproof.workers.protocol import Finished, InstanceStarted, RolloutEvent, RolloutRequest, WorkerConfig


class NodeProxy:
    """The link between the orchestrator and one worker on this node.

    It passes their messages on, and provides what each expects to have nearby: a gateway on the worker's loopback, and
    a reader for its instances' stores.
    """

    _tasks: TaskGroup
    _origin: str

    def __init__(self, executor: LocalExecutor) -> None:
        self._executor = executor
        self._orchestrator = RpcChannel("the orchestrator", ToNodeProxy, self._handle)
        self._logged, self._to_log = anyio.create_memory_object_stream[LogEntry](math.inf)
        self._log = structlog.wrap_logger(None, processors=[self._queue_entry]).bind()
        self._worker = executor.new_worker(self._log)
        # For each rollout in flight: the digest of the credential that may read it, and its stores.
        self._instances: dict[int, tuple[str, tuple[Readable, ...]]] = {}

    async def serve(self, connection: socket.socket) -> None:
        """Until the orchestrator hangs up, or the worker ends."""
        async with AsyncExitStack() as stack:
            stack.enter_context(self._logged)
            stack.enter_context(self._to_log)
            self._origin = await stack.enter_async_context(served(self))
            self._tasks = await stack.enter_async_context(anyio.create_task_group())
            self._tasks.start_soon(self._send_log)
            await self._orchestrator.serve(connection)
            self._tasks.cancel_scope.cancel()

    async def _handle(self, request: ToNodeProxy, send: Send) -> object:
        match request:
            case WorkerConfig():
                await self._executor.sweep(self._log)
                await self._tasks.start(self._run_worker)
                # Our own, which has this machine's browser and image.
                await self._worker.channel.tell(self._executor.config)
                return None
            case RolloutRequest():
                return await self._relay_rollout(request, send)
            case ReadRemoteStore():
                return await self._read(request)

    async def _run_worker(self, *, task_status: TaskStatus[None]) -> None:
        await self._worker.run(task_status=task_status)
        self._tasks.cancel_scope.cancel()

    async def _relay_rollout(self, request: RolloutRequest, send: Send) -> Finished:
        if gateway := request.briefing.gateway:
            briefing = replace(request.briefing, gateway=replace(gateway, url=f"{self._origin}/v1"))
            request = replace(request, briefing=briefing)
        try:
            async with self._worker.channel.stream(request, RolloutEvent) as receive:
                reply = None
                while not isinstance(event := await receive(reply), Finished):
                    if isinstance(event, InstanceStarted):
                        self._instances[request.number] = (request.credential_digest, event.stores)
                        event = replace(event, stores=(RemoteStore(request.number),))
                    reply = await send(event)
                return event
        finally:
            self._instances.pop(request.number, None)

    async def _read(self, request: ReadRemoteStore) -> bytes:
        if request.rollout not in self._instances:
            raise PlatformError("the store could not be read: its rollout is over")
        credential_digest, stores = self._instances[request.rollout]
        if not hmac.compare_digest(digest_bytes(request.credential.encode()), credential_digest):
            raise PlatformError("the store could not be read: that is not the read-back credential")
        # The reward worker hides secrets, in these reads as in its own.
        return msgspec.json.encode(await StoreReader(request.credential, Secrets({})).read(stores))

    async def __call__(self, scope: Scope, receive: Receive, respond: Respond) -> None:
        """As an ASGI app, it is the gateway on the worker's loopback."""
        http, has_begun = Request(scope, receive), False
        try:
            call = GatewayCall(
                http.method, scope["path"], scope["query_string"], http.headers.raw, await read_body(http)
            )
            async with self._orchestrator.stream(call, ResponsePart) as next_part:
                while True:
                    part, has_begun = await next_part(), True
                    for message in part.messages:
                        await respond(message)
                    if part.is_last:
                        return
        except ClientDisconnect:
            return
        except ReadproofError as error:
            if not has_begun:
                await refusal(http, error)(scope, receive, respond)

    def _queue_entry(self, logger: object, level: str, entry: Any) -> Any:
        self._logged.send_nowait(LogEntry(level, entry))
        raise structlog.DropEvent

    async def _send_log(self) -> None:
        with suppress(PeerGone):
            async for entry in self._to_log:
                await self._orchestrator.tell(entry)


class WorkerActor:
    """The actor that runs node proxies and carries their bytes. Its methods are called through Ray, side by side."""

    _executor: LocalExecutor

    def __init__(self) -> None:
        self._connections: dict[int, tuple[ActorEnd, socket.socket]] = {}

    async def prepare(self, encoded: bytes) -> tuple[str, str | None, str | None]:
        """The node's name, why it cannot serve this run if it cannot, and any warning for the user."""
        spec = msgpack.decode(encoded, type=NodeSpec)
        try:
            if code_digest() != spec.code:
                raise InputError("it has another version of readproof; install the same on every node")
            for path, digest in file_digests(map(Path, spec.files)).items():
                if digest != spec.files[path]:
                    raise InputError(f"its {path} {'differs' if digest else 'is missing'}; every node needs a copy")
            self._executor = await LocalExecutor.prepare(spec.config)
        except (ReadproofError, OSError) as error:
            return socket.gethostname(), str(error), None
        return socket.gethostname(), None, self._executor.warning

    async def watch(self) -> None:
        """Never returns, so that Ray tells the caller when this actor is lost."""
        await anyio.sleep_forever()

    async def open(self, number: int) -> None:
        """The caller numbers connections, so that a late call cannot reach another after a restart."""
        ours, theirs = socket.socketpair()
        self._connections[number] = (ActorEnd(await UNIXSocketStream.from_socket(ours)), theirs)

    async def serve(self, number: int) -> list[str]:
        """Returns, with what could not be removed, once the connection is closed and its worker is gone."""
        await NodeProxy(self._executor).serve(self._connections[number][1])
        return list(self._executor.leaks)

    async def exchange(self, number: int, turn: int, data: bytes, waits: bool) -> bytes:
        if number not in self._connections:
            return b""
        return await self._connections[number][0].exchange(turn, data, waits)

    async def close(self, number: int) -> None:
        if connection := self._connections.pop(number, None):
            await connection[0].close()
