"""Results go to stdout; everything else goes to stderr."""

import sys
from collections.abc import Iterable

from readproof.common.errors import printable, visible

BAD_INPUT = 1
FOUND_FAULTS = 2
ENDED_EARLY = 3
INTERRUPTED = 130


def show(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{visible(line)}\n" for line in lines)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def fail(message: str) -> int:
    say(f"error: {message}")
    return BAD_INPUT
