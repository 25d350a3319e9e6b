"""A program of the user's, or a helper such as a browser, run under a keeper that outlives none of it."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from readproof.common.process.tree import kill_all, with_descendants

STOP_SECONDS = 10
_TAIL_BYTES = 1 << 20


class ManagedProcess:
    """Use it with `async with`, or call `end`."""

    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._lifeline, theirs = socket.socketpair()
        self._lifeline.setblocking(False)
        self._code: int | None = None
        with theirs:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", "readproof.common.process.reaper", *command],
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **env},
                # Apart from the worker's group, so that it can still clean up when that is killed.
                start_new_session=True,
            )
        self._handle = psutil.Process(self._keeper.pid)

    @property
    def exit_code(self) -> int | None:
        if self._code is None:
            with suppress(BlockingIOError):
                self._code = int(self._lifeline.recv(16) or b"-9")
        return self._code

    @property
    def family(self) -> set[psutil.Process]:
        return with_descendants([self._handle])

    def listens_on(self, port: int) -> bool:
        for process in self.family:
            with suppress(psutil.Error):
                if any(c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in process.net_connections()):
                    return True
        return False

    def output(self) -> str:
        """The last MiB of what it has printed, on either stream."""
        size = os.fstat(self._output.fileno()).st_size
        return os.pread(self._output.fileno(), _TAIL_BYTES, max(0, size - _TAIL_BYTES)).decode(errors="replace")

    async def wait(self) -> int:
        while (code := self.exit_code) is None:
            await anyio.wait_readable(self._lifeline)
        return code

    async def end(self) -> None:
        with self._lifeline, self._output, anyio.CancelScope(shield=True):
            self._lifeline.shutdown(socket.SHUT_WR)
            await anyio.to_thread.run_sync(self._bury)

    def _bury(self) -> None:
        try:
            self._keeper.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            kill_all(self.family)
            self._keeper.wait()

    async def __aenter__(self) -> "ManagedProcess":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.end()


def last_lines(output: str, count: int = 20) -> str:
    return "\n".join(line[:500] for line in output.strip().splitlines()[-count:])
