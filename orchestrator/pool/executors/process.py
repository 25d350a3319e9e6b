"""One of our processes, seen from the orchestrator: started, talked to, watched, and ended."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Protocol

import anyio
import psutil
from anyio.abc import Process, TaskStatus
from anyio.streams.text import TextReceiveStream
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import last_line
from readproof.common.process.scratch import scratch_folder
from readproof.common.process.tree import kill_all, with_descendants
from readproof.common.rpc import Channel, Handler

PING_SECONDS = 5
SILENCE_SECONDS = 60
EXIT_SECONDS = 5

# A list of what to pass rather than what to hide: no key or proxy setting can then reach a child.
_PASSED_ON = (
    "PATH", "HOME", "USER", "LANG", "LC_*", "XDG_*", "PYTHON*", "LD_LIBRARY_PATH", "FONTCONFIG_*",
)  # fmt: skip


@dataclass(frozen=True)
class Role:
    """`module` is run with its scratch folder as argument; `handler` answers the `accepts` that it sends.

    `tidy` is given that folder once the process has ended, to remove what it left elsewhere.
    """

    name: str
    module: str
    accepts: Any
    handler: Handler
    tidy: Callable[[Path], Awaitable[None]] | None = None


class Peer(Protocol):
    """A process that we talk to, here or on another machine. `last_words` is the last line that it printed."""

    name: str
    channel: Channel
    last_words: str

    async def live(self, *, task_status: TaskStatus[None]) -> None: ...

    def stop(self) -> None: ...

    def note_descendants(self) -> None: ...


class RpcProcess:
    def __init__(self, role: Role, log: FilteringBoundLogger) -> None:
        self._role = role
        self._log = log
        self._ours, self._theirs = socket.socketpair()
        self._life = anyio.CancelScope()
        self._family: set[psutil.Process] = set()
        self.name = role.name
        self.channel = Channel(self._ours, role.name, role.accepts, role.handler)
        self.last_words = ""

    async def live(self, *, task_status: TaskStatus[None]) -> None:
        """Returns when the process, all that it started and its scratch folder are gone."""
        with scratch_folder() as scratch:
            with self._theirs, anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    # -P: a user's own `workers` or `json.py` in the current folder must not shadow ours.
                    [sys.executable, "-P", "-m", self._role.module, scratch],
                    stdin=self._theirs.fileno(),
                    stderr=subprocess.STDOUT,
                    env=_environment(scratch),
                    # Its own session: Ctrl-C is ours to handle, and its group can be killed as one.
                    start_new_session=True,
                )
            try:
                await self._attend(process, task_status)
            finally:
                with anyio.CancelScope(shield=True):
                    await self._bury(process)
                    if self._role.tidy:
                        await self._role.tidy(scratch)

    def stop(self) -> None:
        self._life.cancel()

    def note_descendants(self) -> None:
        """If the child is killed its children are orphaned, and can then no longer be found through it."""
        self._family = with_descendants(self._family)

    async def _attend(self, process: Process, task_status: TaskStatus[None]) -> None:
        with suppress(psutil.Error):
            self._family.add(psutil.Process(process.pid))
        self._log = self._log.bind(process=self._role.name, pid=process.pid)
        self._log.info("process started")
        with self._life:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._log_output, process)
                tasks.start_soon(self._watch, process)
                task_status.started()
                await self.channel.serve()
                self.stop()

    async def _log_output(self, process: Process) -> None:
        assert process.stdout is not None
        async for text in TextReceiveStream(process.stdout, errors="replace"):
            self._log.warning("process output", text=text)
            self.last_words = last_line(text) or self.last_words

    async def _watch(self, process: Process) -> None:
        while not self.channel.closed:
            await anyio.sleep(PING_SECONDS)
            with anyio.move_on_after(SILENCE_SECONDS) as patience, suppress(Exception):
                await self.channel.ping()
            if patience.cancelled_caught:
                self._log.error("process hangs")
                process.kill()

    async def _bury(self, process: Process) -> None:
        self._ours.close()
        with anyio.move_on_after(EXIT_SECONDS):
            await process.wait()
        await anyio.to_thread.run_sync(lambda: kill_all(with_descendants(self._family)))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.aclose()
        self._log.info("process ended")


def _environment(scratch: Path) -> dict[str, str]:
    passed = {
        name: value for name, value in os.environ.items() if any(fnmatchcase(name, pattern) for pattern in _PASSED_ON)
    }
    return passed | {"TMPDIR": str(scratch), "TZ": "UTC"}
