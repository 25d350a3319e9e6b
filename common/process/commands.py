"""A command that the user wrote, and the placeholders in it."""

import re
import shlex
from collections.abc import Callable, Mapping

# One string is for the shell; a list is run as it is.
Command = str | tuple[str, ...]


def fill(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Other braces are left alone, since commands are full of them."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: quote(values[found[1]]) if found[1] in values else found[0], text)


def arguments(command: Command, values: Mapping[str, str]) -> tuple[str, ...]:
    if isinstance(command, str):
        return ("/bin/sh", "-c", fill(command, values, shlex.quote))
    return tuple(fill(word, values) for word in command)
