"""A private X display: its picture, its mouse and its keyboard."""

import os
import secrets
import struct
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import anyio
import numpy as np

from readproof.common.errors import PlatformError, last_lines
from readproof.common.process.managed import ManagedProcess
from readproof.journal.steps import HEIGHT, WIDTH

T = TypeVar("T")

START_SECONDS = 60
_POLL_SECONDS = 0.05


class Display:
    """A running X display. `env` is what a program needs in order to be let in."""

    def __init__(self, folder: Path, number: str) -> None:
        self._folder = folder
        self.env = {"DISPLAY": f":{number}", "XAUTHORITY": str(folder / "cookie"), "HOME": str(folder)}

    def pixels(self) -> np.ndarray:
        """Rows of blue, green, red. The server keeps them at the end of this file."""
        data = (self._folder / "Xvfb_screen0").read_bytes()[-WIDTH * HEIGHT * 4 :]
        return np.frombuffer(data, np.uint8).reshape(HEIGHT, WIDTH, 4)[:, :, :3]

    def start(self, command: Sequence[str]) -> ManagedProcess:
        return ManagedProcess(command, self._folder, self.env)

    async def send(self, *arguments: object, text: str = "") -> None:
        """Text goes by standard input, since it can be a secret."""
        command, env = ["xdotool", *map(str, arguments)], {**os.environ, **self.env, "LC_ALL": "C.UTF-8"}
        done = await anyio.run_process(command, input=text.encode() or None, env=env, check=False)
        if done.returncode:
            raise PlatformError(f"the display took no input: {last_lines(done.stderr.decode(errors='replace'))}")


@asynccontextmanager
async def open_display(folder: Path) -> AsyncIterator[tuple[Display, ManagedProcess]]:
    folder.mkdir()
    # An Xauthority entry for any address and display, then the kind of cookie and the cookie, each behind its size.
    fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", secrets.token_bytes(16))
    (folder / "cookie").write_bytes(b"\xff\xff" + b"".join(struct.pack("!H", len(f)) + f for f in fields))
    command = ["Xvfb", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-fbdir", str(folder), "-auth", str(folder / "cookie")]
    # It picks a free number and prints it. With only an abstract socket, a kill leaves no file behind.
    command += ["-displayfd", "1", "-nolisten", "tcp", "-nolisten", "unix", "-noreset", "-nocursor"]
    async with ManagedProcess(command, folder, {}) as server:
        numbers = await until(
            "Xvfb", server, lambda: [line for line in server.output().split("\n")[:-1] if line.isdigit()]
        )
        yield Display(folder, numbers[0]), server


async def until(name: str, program: ManagedProcess, ready: Callable[[], T]) -> T:
    with anyio.move_on_after(START_SECONDS):
        while not (value := ready()):
            if program.exit_code is not None:
                raise PlatformError(f"{name} did not start: {last_lines(program.output()) or program.exit_code}")
            await anyio.sleep(_POLL_SECONDS)
        return value
    raise PlatformError(f"{name} was not ready in {START_SECONDS} seconds")
