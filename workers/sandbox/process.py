"""The process sandbox: each copy is a fork of a parent that has already imported the app."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from readproof.common.errors import PlatformError, describe
from readproof.common.process.ports import HOST
from readproof.scorer.stores.kinds import HttpStore, Store
from readproof.workers.sandbox.app import START_SECONDS, ForkedApp, InstanceSpec

STOP_SECONDS = 10


class ProcessCopy:
    """The fork ends when `lifeline` closes, so it cannot outlive its worker."""

    def __init__(self, app: ForkedApp, folder: Path, lifeline: socket.socket, ports: tuple[int, int]) -> None:
        self.address = (HOST, ports[0])
        self.entry_path = app.entry_path
        self.stores: tuple[Store, ...] = (HttpStore(f"http://{HOST}:{ports[1]}{app.store_path}"),)
        self._folder = folder
        self._lifeline = lifeline
        self._pid: int | None = None

    async def started(self) -> None:
        with anyio.move_on_after(START_SECONDS):
            await anyio.wait_readable(self._lifeline)
            if pid := self._hear():
                self._pid = int(pid)
                return
        raise PlatformError("the app copy did not start")

    def failure(self) -> None:
        """Its store ends with it."""

    async def destroy(self) -> str | None:
        try:
            with self._lifeline, anyio.fail_after(STOP_SECONDS, shield=True):
                # An open lifeline shows that the id is still the fork's.
                if self._pid is not None and self._hear() is None:
                    with suppress(ProcessLookupError):
                        os.kill(self._pid, signal.SIGKILL)
                    await anyio.wait_readable(self._lifeline)
            shutil.rmtree(self._folder)
        except OSError as error:
            return f"the app copy in {self._folder} was not removed: {describe(error)}"
        return None

    def _hear(self) -> bytes | None:
        """What the fork has sent: None for nothing yet, and empty once it has ended."""
        try:
            return self._lifeline.recv(32)
        except BlockingIOError:
            return None
        except ConnectionError:
            return b""


class ProcessSandbox:
    def __init__(self, app: ForkedApp, scratch: Path) -> None:
        self._app = app
        self._scratch = scratch
        self._orders, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "readproof.workers.sandbox.forkserver", app.serve]
            self._parent = subprocess.Popen(command, stdin=theirs.fileno())

    async def start(self, order: InstanceSpec) -> ProcessCopy:
        folder = Path(tempfile.mkdtemp(prefix="copy-", dir=self._scratch))
        (folder / "order.json").write_bytes(msgspec.json.encode([order.setup, order.credential_digest]))
        lifeline, theirs = socket.socketpair()
        lifeline.setblocking(False)
        # Bound here and handed over, so a request that comes early waits and nobody polls for readiness.
        pages, store = socket.create_server((HOST, 0)), socket.create_server((HOST, 0))
        copy = ProcessCopy(self._app, folder, lifeline, (pages.getsockname()[1], store.getsockname()[1]))
        try:
            with theirs, pages, store:
                lifeline.sendall(os.fsencode(folder) + b"\0")
                try:
                    socket.send_fds(self._orders, [b"+"], [theirs.fileno(), pages.fileno(), store.fileno()])
                except ConnectionError:
                    raise PlatformError("the app's parent process has ended") from None
            await copy.started()
        except BaseException:
            await copy.destroy()
            raise
        return copy

    def close(self) -> None:
        self._orders.close()
        self._parent.wait()
