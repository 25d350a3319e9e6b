"""A private X display: its mouse, its keyboard, its picture, and knowing when that has finished changing."""

import secrets
import struct
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import anyio
import cv2
import numpy as np

from readproof.common.errors import PlatformError, last_lines
from readproof.common.process.managed import ManagedProcess
from readproof.journal.screen import STILL_LOADING, Screen
from readproof.journal.steps import HEIGHT, WIDTH, Back, PageAction, Point, Press, Scroll, Wait
from readproof.workers.confinement.place import Place
from readproof.workers.drivers.keys import Chord

T = TypeVar("T")

START_SECONDS = 60
# An action that shows no effect for this long is taken to have none.
EFFECT_SECONDS = 2
WAIT_SECONDS = 3
SETTLE_SECONDS = 10
INPUT_SECONDS = 30
_START_POLL_SECONDS = 0.05
_POLL_SECONDS = 0.08
_CARET_WIDTH = 4
_KEY_MS = 8
_WHEEL = {"up": 4, "down": 5}
_KEYSYMS = {
    "Backspace": "BackSpace", "Enter": "Return", "Space": "space", "PageUp": "Prior", "PageDown": "Next",
    "ArrowLeft": "Left", "ArrowUp": "Up", "ArrowRight": "Right", "ArrowDown": "Down",
    "Control": "ctrl", "Alt": "alt", "Shift": "shift", "Meta": "super",
}  # fmt: skip


class Display:
    """A running X display. `env` is what a program needs in order to be let in."""

    def __init__(self, folder: Path, number: str, place: Place) -> None:
        self.place = place
        self._folder = folder
        self.env = {"DISPLAY": f":{number}", "XAUTHORITY": str(folder / "cookie"), "HOME": str(folder)}

    def pixels(self) -> np.ndarray:
        """Rows of blue, green, red. The server keeps them at the end of this file."""
        data = (self._folder / "Xvfb_screen0").read_bytes()[-WIDTH * HEIGHT * 4 :]
        return np.frombuffer(data, np.uint8).reshape(HEIGHT, WIDTH, 4)[:, :, :3]

    def start(self, command: Sequence[str], descriptors: Mapping[int, int] | None = None) -> ManagedProcess:
        return self.place.start(command, self._folder, self.env, descriptors)

    async def send(self, *arguments: object, text: str = "") -> None:
        """Text goes by standard input, since it can be a secret."""
        command, env = ["xdotool", *map(str, arguments)], self.env | {"LC_ALL": "C.UTF-8"}
        with tempfile.TemporaryFile() as typed:
            typed.write(text.encode())
            typed.seek(0)
            # A confined display can be reached only from its own place.
            async with self.place.start(command, self._folder, env, {0: typed.fileno()}) as xdotool:
                if await xdotool.wait():
                    raise PlatformError(f"the display took no input: {last_lines(xdotool.output())}")


@asynccontextmanager
async def open_display(folder: Path, place: Place) -> AsyncIterator[tuple[Display, ManagedProcess]]:
    folder.mkdir()
    # An Xauthority entry for any address and display, then the kind of cookie and the cookie, each behind its size.
    fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", secrets.token_bytes(16))
    (folder / "cookie").write_bytes(b"\xff\xff" + b"".join(struct.pack("!H", len(f)) + f for f in fields))
    command = ["Xvfb", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-fbdir", str(folder), "-auth", str(folder / "cookie")]
    # It picks a free number and prints it. With only an abstract socket, a kill leaves no file behind.
    command += ["-displayfd", "1", "-nolisten", "tcp", "-nolisten", "unix", "-noreset", "-nocursor"]
    async with place.start(command, folder, {}) as server:
        numbers = await until(
            "Xvfb", server, lambda: [line for line in server.output().split("\n")[:-1] if line.isdigit()]
        )
        yield Display(folder, numbers[0], place), server


async def until(name: str, program: ManagedProcess, ready: Callable[[], T]) -> T:
    with anyio.move_on_after(START_SECONDS):
        while not (value := ready()):
            if program.exit_code is not None:
                raise PlatformError(f"{name} did not start: {last_lines(program.output()) or program.exit_code}")
            await anyio.sleep(_START_POLL_SECONDS)
        return value
    raise PlatformError(f"{name} was not ready in {START_SECONDS} seconds")


class X11Driver:
    """The driver of an X display's mouse and keyboard. Its screens hold no text: only its screenshots show anything.

    `busy` tells of work that does not show yet, and `programs` must all stay alive.
    """

    def __init__(
        self, display: Display, programs: Mapping[str, ManagedProcess], busy: Callable[[], bool], quiet_seconds: float
    ) -> None:
        self.env = {name: display.env[name] for name in ("DISPLAY", "XAUTHORITY")}
        self._display = display
        self._programs = programs
        self._busy = busy
        self._quiet_seconds = quiet_seconds

    async def observe(self) -> Screen:
        return await self._settled(self._display.pixels(), 0)

    async def act(self, action: PageAction) -> Screen:
        before = self._display.pixels()
        try:
            with anyio.fail_after(INPUT_SECONDS + len(getattr(action, "text", "")) * _KEY_MS / 500):
                await self._perform(action)
        except ValueError as error:
            return Screen("", "", "", error=str(error))
        except TimeoutError:
            raise PlatformError("the display did not take the input in time") from None
        return await self._settled(before, WAIT_SECONDS if isinstance(action, Wait) else EFFECT_SECONDS)

    async def screenshot(self) -> bytes:
        return cv2.imencode(".png", self._display.pixels())[1].tobytes()

    async def check_alive(self) -> None:
        """A program that exits with 0 was closed by the agent."""
        for name, program in self._programs.items():
            if code := program.exit_code:
                raise PlatformError(f"{name} ended with {code}: {last_lines(program.output())}")

    async def _perform(self, action: PageAction) -> None:
        send = self._display.send
        match action:
            case Point(x, y, text):
                action.check()
                await send("mousemove", x, y, "click", 1)
                if text:
                    await send("key", "ctrl+a", "type", "--delay", _KEY_MS, "--file", "-", text=text)
            case Press(key):
                chord = Chord.parse(key)
                await send("key", "+".join(map(_keysym, (*chord.modifiers, chord.key))))
            case Scroll(direction):
                await send(
                    "mousemove", WIDTH // 2, HEIGHT // 2, "click", "--repeat", 5, "--delay", 20, _WHEEL[direction]
                )
            case Back():
                await send("key", "alt+Left")

    async def _settled(self, last: np.ndarray, patience: float) -> Screen:
        due = anyio.current_time() + max(patience, self._quiet_seconds)
        with anyio.move_on_after(SETTLE_SECONDS) as deadline:
            while anyio.current_time() < due:
                await anyio.sleep(_POLL_SECONDS)
                if changed(last, now := self._display.pixels()):
                    last, due = now, anyio.current_time() + self._quiet_seconds
                elif self._busy():
                    due = max(due, anyio.current_time() + self._quiet_seconds)
        await self.check_alive()
        return Screen("", "", "", note=STILL_LOADING if deadline.cancelled_caught else "")


def changed(before: np.ndarray, after: np.ndarray) -> bool:
    """By more than a blinking caret."""
    return int((before != after).any(axis=0).any(axis=1).sum()) > _CARET_WIDTH


def _keysym(key: str) -> str:
    return f"U{ord(key):04X}" if len(key) == 1 else _KEYSYMS.get(key, key)
