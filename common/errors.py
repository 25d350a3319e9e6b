"""The errors that readproof raises on purpose. Each message is one line that names the cause."""

import difflib
import re
from collections.abc import Iterable

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;:]*[mK]|\r(?=\n)")
# Every control character but the tab and the line end, and those that change the direction of text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class ReadproofError(Exception):
    """The base of our errors. `output` is the end of what a program of the user's printed before it failed."""

    hint = ""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class InputError(ReadproofError):
    """An error in something that the user supplied."""


class PlatformError(ReadproofError):
    """A failure of our own machinery. It says nothing about the agent."""


def describe(error: BaseException) -> str:
    """One line for any exception, looking through the groups that task groups wrap them in."""
    error = innermost(error)
    line = printable(str(error).strip().partition("\n")[0])
    if isinstance(error, ReadproofError):
        return line
    return f"{type(error).__name__}: {line}" if line else type(error).__name__


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def printable(text: str) -> str:
    """Text that stays on its line and cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def visible(text: str) -> str:
    """Text of any number of lines, without colour codes, and with other controls spelt out as JSON spells them."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", _COLOUR_CODE.sub("", text))


def nearest(word: str, known: Iterable[str]) -> str:
    """A hint to append to an error, or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def last_lines(output: str, count: int = 1) -> str:
    """The end of a program's output, for a message."""
    return "\n".join(line[:500] for line in output.strip().splitlines()[-count:])
