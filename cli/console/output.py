"""Results go to stdout; everything else goes to stderr."""

import shlex
import sys
from collections.abc import Iterable

from readproof.common.errors import printable

BAD_INPUT = 1
FOUND_FAULTS = 2
ENDED_EARLY = 3
INTERRUPTED = 130


def show(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def fail(message: str) -> int:
    say(f"error: {message}")
    return BAD_INPUT


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def command(*words: object, runs: object = "runs") -> str:
    """A `readproof` command that can be pasted into a shell."""
    place = () if str(runs) == "runs" else ("--runs", runs)
    return printable(shlex.join(map(str, ("readproof", *words, *place))))
