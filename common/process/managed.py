"""The one way in which readproof runs a program: a worker, a browser, an app, an agent or a store's command."""

import marshal
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import anyio
import psutil

from readproof.common.errors import PlatformError
from readproof.common.files import MIB
from readproof.common.process import portable, reaper
from readproof.common.process.reaper import NUMBER

STOP_SECONDS = 10

# -P: a user's own `json.py` in the current folder must not shadow Python's.
PYTHON_MODULE = (sys.executable, "-P", "-m")
# -S: on Linux it needs no installed package, and looking for them would double its start.
REAPER = (sys.executable, "-P", *(["-S"] if portable.IS_LINUX else []), reaper.__file__)
# A list of what to pass rather than what to hide: no key or proxy setting can then reach a program.
_INHERITED = re.compile(
    rf"PATH|HOME|USER|LANG|LD_LIBRARY_PATH|TMPDIR|TZ|{portable.REAPERS}|(LC_|XDG_|PYTHON|FONTCONFIG_).*"
)


class ManagedProcess:
    """A running program, none of whose descendants outlives `stop` or readproof. Use it with `async with`.

    `descriptors` maps the numbers that the program sees to open files of ours. Its output and errors go to `output`,
    unless that mapping says otherwise. When it is stopped it has `grace_seconds` to exit by itself, and the folder
    `scratch` is then removed. With a `fork_server`, its reaper is a fork of that, and so is a Python command.
    `new_session` parts it and its descendants from our terminal.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        *,
        descriptors: Mapping[int, int] | None = None,
        grace_seconds: float = 0,
        scratch: Path | None = None,
        new_session: bool = False,
        fork_server: "ForkServer | None" = None,
    ) -> None:
        inherited = {name: os.environ[name] for name in os.environ if _INHERITED.fullmatch(name)}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._lifeline, theirs = socket.socketpair()
        self._output_read = 0
        self._heard = b""
        self._reaper_ended = False
        self._fork_server = fork_server
        self._reaper: subprocess.Popen[bytes] | None = None
        given = {1: self._output.fileno(), 2: self._output.fileno(), **(descriptors or {})}
        env = {**inherited, "PYTHONUNBUFFERED": "1", **env}
        launch = (tuple(command), str(folder), env, list(given), grace_seconds, str(scratch or ""))
        # In a file, since an environment can be more than a socket takes without blocking.
        with theirs, tempfile.TemporaryFile() as launch_file, ExitStack() as held:
            launch_file.write(marshal.dumps(launch))
            launch_file.seek(0)
            files = [launch_file.fileno(), *given.values()]
            if fork_server:
                socket.send_fds(self._lifeline, [b"+"], files)
                fork_server.fork(theirs)
            else:
                # Inherited and not sent, since macOS can lose a socket that is closed while it is on its way.
                copies = [os.dup(file) for file in files]
                for copy in copies:
                    held.callback(os.close, copy)
                self._lifeline.sendall(b"".join(map(NUMBER.pack, copies)))
                # In its own group, so that neither Ctrl-C nor a kill of our group keeps it from cleaning up.
                apart = {"start_new_session": True} if new_session else {"process_group": 0}
                streams = {"stdin": theirs.fileno(), "stdout": given[2], "stderr": given[2], "pass_fds": copies}
                self._reaper = subprocess.Popen(REAPER, env=inherited, **apart, **streams)  # type: ignore[call-overload]
            self._lifeline.setblocking(False)

    @property
    def exit_code(self) -> int | None:
        """None while it runs. If its reaper was killed, so was it."""
        if len(numbers := self._numbers()) > 2:
            return numbers[2]
        return -signal.SIGKILL if self._reaper_ended else None

    @property
    def family(self) -> set[psutil.Process]:
        """The program and all of its descendants."""
        numbers = self._numbers()
        if not numbers or self._reaper_ended:
            return set()
        return self._fork_server.family_of(numbers[0]) if self._fork_server else descendants(*numbers[:2])

    def listens_on(self, port: int) -> bool:
        for process in self.family:
            with suppress(psutil.Error):
                if any(c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in process.net_connections()):
                    return True
        return False

    def output(self) -> str:
        """The last MiB of what it has printed."""
        return self._output_from(0)

    def new_output(self) -> str:
        """What it has printed since this was last asked, up to a MiB."""
        return self._output_from(self._output_read)

    async def pid(self) -> int | None:
        """None if it never started."""
        while len(numbers := self._numbers()) < 2 and not self._reaper_ended:
            await anyio.wait_readable(self._lifeline)
        return numbers[1] if numbers else None

    async def wait(self) -> int:
        while (code := self.exit_code) is None:
            await anyio.wait_readable(self._lifeline)
        return code

    async def stop(self) -> None:
        """Return once the program and its descendants are gone, even under cancellation."""
        # macOS refuses this once the other end has closed.
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        with anyio.move_on_after(STOP_SECONDS, shield=True):
            self._numbers()
            while not self._reaper_ended:
                await anyio.wait_readable(self._lifeline)
                self._numbers()
        with anyio.CancelScope(shield=True):
            if not self._reaper_ended:
                await anyio.to_thread.run_sync(kill_all, self.family)
            elif not portable.IS_LINUX and len(numbers := self._numbers()) == 2:
                # Its reaper was killed, and only on Linux does the program die of that.
                await anyio.to_thread.run_sync(kill_all, descendants(*numbers))
        if self._reaper:
            self._reaper.kill()
            self._reaper.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        with self._lifeline, self._output:
            await self.stop()

    def _output_from(self, start: int) -> str:
        self._output_read = end = os.fstat(self._output.fileno()).st_size
        start = max(start, end - MIB)
        return os.pread(self._output.fileno(), max(0, end - start), start).decode(errors="replace")

    def _numbers(self) -> list[int]:
        """What the reaper has sent so far."""
        try:
            while not self._reaper_ended and (data := self._lifeline.recv(3 * NUMBER.size)):
                self._heard += data
            self._reaper_ended = True
        except BlockingIOError:
            pass
        except ConnectionError:
            self._reaper_ended = True
        return [number for (number,) in NUMBER.iter_unpack(self._heard)]


class ForkServer(ManagedProcess):
    """A Python process that has imported some modules, so that its forks need not. It runs no thread or loop.

    A subclass can give another `command` that ends in a reaper which serves forks.
    """

    def __init__(
        self, preload: Sequence[str], folder: Path, env: Mapping[str, str], *, command: Sequence[str] = ()
    ) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            command = command or [*PYTHON_MODULE, reaper.__name__, *preload]
            super().__init__(command, folder, env, descriptors={0: theirs.fileno()})

    def family_of(self, fork: int) -> set[psutil.Process]:
        """The descendants of the fork that gave this as its process id."""
        return descendants(fork)

    async def wait_until_ready(self) -> bool:
        """False if it could not import the modules. Only one task may wait at a time."""
        await anyio.wait_readable(self._requests)
        if self._requests.recv(1, socket.MSG_PEEK):
            return True
        # So that its output is whole.
        await self.wait()
        return False

    def fork(self, lifeline: socket.socket) -> None:
        try:
            socket.send_fds(self._requests, [b"+"], [lifeline.fileno()])
        except ConnectionError:
            raise PlatformError("the fork server has ended") from None

    async def __aexit__(self, *error: object) -> None:
        with self._requests:
            await super().__aexit__(*error)


_PATIENCE_SECONDS = 5


def descendants(reaper_id: int, program_id: int | None = None) -> set[psutil.Process]:
    found = set()
    for pid in portable.family_of(reaper_id, program_id):
        with suppress(psutil.Error):
            found.add(psutil.Process(pid))
    return found


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """Return once they are gone. psutil checks that an id has not passed to another process."""
    alive = list(processes)
    for process in alive:
        with suppress(psutil.Error):
            process.kill()
    # Polled, since most are not our children, and `wait` would reap those that are.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (alive := [process for process in alive if is_alive(process)]) and time.monotonic() < deadline:
        time.sleep(0.005)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
