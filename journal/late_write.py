"""`late-write.json`: the note in a run's folder that its app wrote to the store after a verdict."""

from typing import Literal

from msgspec import Struct

from readproof.common.files import read_json, save
from readproof.journal.folder import RunFolder

_NAME = "late-write.json"


class _Note(Struct, frozen=True):
    """The whole file. `warning` is what the run printed."""

    format: Literal[1]
    warning: str


def save_late_write(folder: RunFolder, warning: str) -> None:
    save(folder.path / _NAME, _Note(1, warning))


def read_late_write(folder: RunFolder) -> str | None:
    return read_json(path, _Note).warning if (path := folder.path / _NAME).exists() else None
