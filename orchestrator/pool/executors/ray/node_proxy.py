"""The orchestrator's proxy beside a worker on another machine."""

import hmac
import math
import socket
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio
import msgspec
import structlog
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import request_response

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError, PlatformError
from readproof.common.rpc import PeerGone, RpcChannel, Send
from readproof.common.secrets import Secrets
from readproof.orchestrator.gateway.endpoint import read_body, refusal, served
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.executors.ray.protocol import GatewayCall, GatewayReply, LogEntry, ToNodeProxy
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
            self._origin = await stack.enter_async_context(served(request_response(self._call_gateway)))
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
                while not isinstance(event := await receive(), Finished):
                    if isinstance(event, InstanceStarted):
                        self._instances[request.number] = (request.credential_digest, event.stores)
                        event = replace(event, stores=(RemoteStore(request.number),))
                    await send(event)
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

    async def _call_gateway(self, request: Request) -> Response:
        try:
            authorization, body = request.headers.get("Authorization", ""), await read_body(request)
            call = GatewayCall(request.method, request.url.path, authorization, body)
            reply = await self._orchestrator.ask(call, GatewayReply)
        except (InputError, PlatformError) as error:
            return refusal(error)
        return Response(reply.body, reply.status, reply.headers)

    def _queue_entry(self, logger: object, level: str, entry: Any) -> Any:
        self._logged.send_nowait(LogEntry(level, entry))
        raise structlog.DropEvent

    async def _send_log(self) -> None:
        with suppress(PeerGone):
            async for entry in self._to_log:
                await self._orchestrator.tell(entry)
