"""What the pool needs of an executor and of a process that it talks to, and such a process on this machine."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import anyio
from anyio.abc import TaskStatus
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import last_lines
from readproof.common.process.managed import PYTHON_MODULE, ManagedProcess
from readproof.common.process.scratch import scratch_folder
from readproof.common.rpc import Handler, PeerGone, RpcChannel, Send
from readproof.workers.protocol import WorkerConfig

PING_SECONDS = 5
SILENCE_SECONDS = 60


class Peer(Protocol):
    """A process that we send requests to, here or on another machine."""

    name: str
    channel: RpcChannel
    # The last line that it printed.
    last_output: str

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Start it, and return when it and all that it started are gone."""

    def stop(self) -> None: ...


class Executor(Protocol):
    """The place where a pool's workers run."""

    config: WorkerConfig
    # What it could not remove, as an ordered set.
    leaks: dict[str, None]

    def new_worker(self, log: FilteringBoundLogger) -> Peer: ...

    async def sweep(self, log: FilteringBoundLogger) -> None:
        """Remove what killed runs left."""


async def _no_requests(request: None, send: Send) -> None:
    """The handler for a process that asks nothing of us."""


class RpcProcess:
    """One of readproof's own modules, run as a process on this machine, which is killed if it stops answering.

    `handler` answers the `accepts` that it sends. `clean_up` is given its scratch folder once it has ended.
    """

    def __init__(
        self,
        name: str,
        module: str,
        log: FilteringBoundLogger,
        *,
        accepts: Any = None,
        handler: Handler = _no_requests,
        grace_seconds: float = 0,
        clean_up: Callable[[Path], Awaitable[None]] | None = None,
    ) -> None:
        self._module = module
        self._log = log.bind(process=name)
        self._grace_seconds = grace_seconds
        self._clean_up = clean_up
        self._life = anyio.CancelScope()
        self.name = name
        self.channel = RpcChannel(name, accepts, handler)
        self.last_output = ""

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        ours, theirs = socket.socketpair()
        with scratch_folder() as scratch, ours:
            with theirs:
                process = ManagedProcess(
                    [*PYTHON_MODULE, self._module, str(scratch)],
                    Path(),
                    {"TMPDIR": str(scratch), "TZ": "UTC"},
                    descriptors={0: theirs.fileno()},
                    grace_seconds=self._grace_seconds,
                    scratch=scratch,
                    new_session=True,
                )
            try:
                async with process:
                    self._log = self._log.bind(pid=await process.pid())
                    self._log.info("process started")
                    await self._serve(ours, process, task_status)
            finally:
                self._log.info("process ended")
                if self._clean_up:
                    with anyio.CancelScope(shield=True):
                        await self._clean_up(scratch)

    def stop(self) -> None:
        self._life.cancel()

    async def _serve(self, connection: socket.socket, process: ManagedProcess, task_status: TaskStatus[None]) -> None:
        try:
            with self._life:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._watch, process)
                    task_status.started()
                    await self.channel.serve(connection)
                    self.stop()
        finally:
            self._log_output(process)

    async def _watch(self, process: ManagedProcess) -> None:
        while True:
            await anyio.sleep(PING_SECONDS)
            self._log_output(process)
            with anyio.move_on_after(SILENCE_SECONDS) as patience, suppress(PeerGone):
                await self.channel.ping()
            if patience.cancelled_caught:
                self._log.error("process hangs")
                self.stop()

    def _log_output(self, process: ManagedProcess) -> None:
        if text := process.new_output():
            self._log.warning("process output", text=text)
            self.last_output = last_lines(text) or self.last_output
