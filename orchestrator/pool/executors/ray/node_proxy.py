"""The orchestrator's deputy beside a worker on another machine.

It passes the worker's messages on, and stands in for what the worker expects to have nearby: a gateway on loopback,
and a reader for its copies' stores.
"""

import hmac
import math
import socket
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio
import msgspec
import structlog
from anyio.abc import TaskGroup
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response as HttpResponse
from starlette.routing import request_response

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError, PlatformError
from readproof.common.rpc import Channel, PeerGone
from readproof.common.secrets import Secrets
from readproof.orchestrator.gateway.endpoint import read_body, refusal, served
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.executors.ray.protocol import Begin, Call, Logged, Response, ToNodeProxy
from readproof.scorer.reward.protocol import Fetch
from readproof.scorer.stores.kinds import Readable, RemoteStore
from readproof.scorer.stores.reader import StoreReader
from readproof.workers.protocol import Finished, FromWorker, Job, Probe, Register


class NodeProxy:
    _tasks: TaskGroup
    _origin: str

    def __init__(self, machine: LocalExecutor, line: socket.socket) -> None:
        self._machine = machine
        self._home = Channel(line, "the orchestrator", ToNodeProxy, self._from_home)
        self._logged, self._to_log = anyio.create_memory_object_stream[Logged](math.inf)
        self._log = structlog.wrap_logger(None, processors=[self._keep_entry]).bind()
        self._worker = machine.new_worker(self._from_worker, self._log)
        self._digests: dict[int, str] = {}
        self._stores: dict[int, tuple[Readable, ...]] = {}
        self._readers: dict[str, StoreReader] = {}

    async def serve(self) -> None:
        """Until the orchestrator hangs up, or the worker ends."""
        async with AsyncExitStack() as stack:
            stack.enter_context(self._logged)
            stack.enter_context(self._to_log)
            self._origin = await stack.enter_async_context(served(request_response(self._call)))
            self._tasks = await stack.enter_async_context(anyio.create_task_group())
            self._tasks.start_soon(self._send_log)
            await self._home.serve()
            self._tasks.cancel_scope.cancel()

    async def _from_home(self, request: ToNodeProxy) -> object:
        match request:
            case Begin():
                await self._begin()
            case Fetch():
                return await self._read(request)
            case Probe() | Job():
                self._digests[request.number] = request.credential_digest
                try:
                    return await self._worker.channel.ask(self._for_here(request), Finished | None)  # type: ignore[arg-type]
                finally:
                    del self._digests[request.number]
                    self._stores.pop(request.number, None)
        return None

    async def _begin(self) -> None:
        async def live(*, task_status: Any) -> None:
            await self._worker.live(task_status=task_status)
            self._tasks.cancel_scope.cancel()

        await self._machine.sweep(self._log)
        await self._tasks.start(live)
        await self._worker.channel.tell(self._machine.greeting)
        self._worker.note_descendants()

    def _for_here(self, request: Probe | Job) -> Probe | Job:
        if isinstance(request, Probe) or (gateway := request.briefing.gateway) is None:
            return request
        return replace(request, briefing=replace(request.briefing, gateway=replace(gateway, url=f"{self._origin}/v1")))

    async def _from_worker(self, message: FromWorker) -> None:
        if isinstance(message, Register):
            self._stores[message.job] = message.stores
            message = replace(message, stores=(RemoteStore(message.job),))
        await self._home.tell(message)

    async def _read(self, request: Fetch) -> bytes:
        if request.job not in self._stores:
            raise PlatformError("the store could not be read: its rollout is over")
        if not hmac.compare_digest(digest_bytes(request.credential.encode()), self._digests[request.job]):
            raise PlatformError("the store could not be read: that is not the read-back credential")
        if request.credential not in self._readers:
            # The reward worker hides secrets, in these reads as in its own.
            self._readers[request.credential] = StoreReader(request.credential, Secrets({}))
        return msgspec.json.encode(await self._readers[request.credential].read(self._stores[request.job]))

    async def _call(self, request: Request) -> HttpResponse:
        try:
            authorization, body = request.headers.get("Authorization", ""), await read_body(request)
            response = await self._home.ask(Call(request.method, request.url.path, authorization, body), Response)
        except (InputError, PlatformError) as error:
            return refusal(error)
        return HttpResponse(response.body, response.status, response.headers)

    def _keep_entry(self, logger: object, level: str, entry: Any) -> Any:
        self._logged.send_nowait(Logged(level, entry))
        raise structlog.DropEvent

    async def _send_log(self) -> None:
        with suppress(PeerGone):
            async for logged in self._to_log:
                await self._home.tell(logged)
