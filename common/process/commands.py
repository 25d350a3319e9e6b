"""A command that the user wrote, and the placeholders in it."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

# One string is for the shell; a list is run as it is.
Command = str | tuple[str, ...]


@dataclass(frozen=True)
class InstanceEnv:
    """What the commands of one app instance are run with."""

    folder: Path
    # The values of `{port}`, `{dir}` and so on.
    placeholders: dict[str, str]
    # The variables that readproof sets: the case's parameters, the credential's digest and the secrets.
    variables: dict[str, str]
    # The variables that the app's definition sets, which may hold placeholders.
    app_variables: dict[str, str]

    @property
    def env(self) -> dict[str, str]:
        values = self.placeholders | self.variables
        return self.variables | {name: fill(value, values) for name, value in self.app_variables.items()}


def fill(text: str, values: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Other braces are left alone, since commands are full of them."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: quote(values[found[1]]) if found[1] in values else found[0], text)


def arguments(command: Command, values: Mapping[str, str]) -> tuple[str, ...]:
    if isinstance(command, str):
        return ("/bin/sh", "-c", fill(command, values, shlex.quote))
    return tuple(fill(word, values) for word in command)
