"""Workers in the test's own process, for the pool's policies. All is real but the process and the browser."""

import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
import httpx
from msgspec.structs import replace

from readproof.common.process.scratch import scratch_folder
from readproof.common.rpc import RpcChannel
from readproof.common.secrets import Secrets
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.workers import Screen
from readproof.workers.context import WorkerContext, open_launcher
from readproof.workers.protocol import RolloutRequest, WorkerConfig
from readproof.workers.rollout import run_rollout
from readproof.workers.sandbox.instances import Sandbox
from readproof.workers.sandbox.supply import Supply

_BUTTONS = {1: "/right", 2: "/wrong", 3: "/slow"}
_SCREEN = Screen("/", "Toy", "")


class ToyDriver:
    """It sends the requests that the toy page's buttons send."""

    def __init__(self, client):
        self._client = client

    async def observe(self):
        return _SCREEN

    async def act(self, action):
        if action.control not in _BUTTONS:
            return replace(_SCREEN, error=f"there is no control {action.control} on this screen")
        await self._client.post(_BUTTONS[action.control])
        return _SCREEN

    async def check_alive(self):
        pass


@asynccontextmanager
async def toy_surface(target):
    async with httpx.AsyncClient(base_url=target.origin, trust_env=False, verify=False, timeout=None) as client:
        yield ToyDriver(client)


@dataclass
class Usage:
    used: set = field(default_factory=set)
    in_flight: int = 0
    most_in_flight: int = 0


class InProcessWorker:
    name = "a worker"
    last_output = ""

    def __init__(self, config, log, usage):
        self._config, self._log, self._usage = config, log, usage
        self._life = anyio.CancelScope()
        self.channel = RpcChannel(self.name, None, None)
        self.stop = self._life.cancel

    async def run(self, *, task_status):
        ours, theirs = socket.socketpair()
        self._log.info("process started", process=self.name)
        with self._life, scratch_folder() as scratch:
            async with open_launcher(self._config, scratch) as launcher, anyio.create_task_group() as tasks:
                sandbox = Sandbox(self._config.app, Secrets({}), scratch, launcher)
                self._context = WorkerContext(Supply(sandbox), toy_surface, toy_surface, Secrets({}), "/", scratch)
                tasks.start_soon(RpcChannel("the test", WorkerConfig | RolloutRequest, self._handle).serve, theirs)
                tasks.start_soon(self.channel.serve, ours)
                task_status.started()

    async def _handle(self, request, send):
        if isinstance(request, WorkerConfig):
            return None
        usage = self._usage
        usage.used.add(self)
        usage.in_flight += 1
        usage.most_in_flight = max(usage.most_in_flight, usage.in_flight)
        try:
            return await run_rollout(request, self._context, send)
        finally:
            usage.in_flight -= 1


def use_in_process_workers(monkeypatch):
    usage = Usage()
    monkeypatch.setattr(LocalExecutor, "new_worker", lambda executor, log: InProcessWorker(executor.config, log, usage))
    return usage
