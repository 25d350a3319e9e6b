"""Questions and answers in the terminal, while a command's work goes on."""

import os
import sys
import time
from contextlib import suppress

import anyio

from readproof.cli.console.output import say
from readproof.common.errors import printable

QUIET_SECONDS = 10


class Terminal:
    """The user at the terminal. With `yes`, they accept whatever is proposed."""

    def __init__(self, *, yes: bool) -> None:
        self._yes = yes
        self._told_at = time.monotonic()

    def tell(self, message: str) -> None:
        self._told_at = time.monotonic()
        say(message)

    def tell_progress(self, message: str) -> None:
        if time.monotonic() - self._told_at >= QUIET_SECONDS:
            self.tell(f"  {message}")

    async def ask(self, question: str) -> bool:
        if self._yes:
            say(f"{question} Yes (--yes).")
            return True
        while True:
            print(printable(question), "[Y/n] ", end="", file=sys.stderr, flush=True)
            if (answer := await _line()) is None:
                say("No, since there is nobody to ask. --yes accepts.")
                return False
            if not sys.stdin.isatty():
                say(answer)
            if answer.lower() in ("", "y", "yes", "n", "no"):
                return not answer.lower().startswith("n")

    async def finished(self) -> None:
        if await _line() is None:
            await anyio.sleep_forever()


async def _line() -> str | None:
    """None at the end of the input. It is read by the byte, so that a cancelled read takes nothing from the next."""
    line = b""
    while sys.stdin and not line.endswith(b"\n"):
        # A plain file cannot be waited for, and need not be.
        with suppress(PermissionError):
            await anyio.wait_readable(sys.stdin.fileno())
        if not (byte := os.read(sys.stdin.fileno(), 1)):
            break
        line += byte
    return line.decode(errors="replace").strip() if line else None
