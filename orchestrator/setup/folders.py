"""Looking through a project's folder, and the draft that comes of it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from readproof.orchestrator.audit.advice import line
from readproof.orchestrator.config.app import MAX_SEED_FILES

_SQLITE_HEADER = b"SQLite format 3\0"


@dataclass
class AppDraft:
    """The `lines` of an experiment file for a project of that `kind`, further `files` by name, and what to check."""

    kind: str
    lines: list[str]
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)


def relative(path: Path, start: Path) -> str:
    return os.path.relpath(path, start)


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file()


def own_files(project: Path) -> Iterator[Path]:
    """Not those of tools and installed packages."""

    def walk() -> Iterator[Path]:
        for place, folders, files in os.walk(project):
            own = (name for name in folders if not name.startswith(".") and name != "node_modules")
            folders[:] = sorted(name for name in own if not is_environment(Path(place, name)))
            yield from (Path(place, name) for name in sorted(files))

    return islice(walk(), MAX_SEED_FILES)


def sqlite_files(project: Path) -> list[Path]:
    """By their contents, whatever they are called. The largest comes first."""
    found = []
    for path in own_files(project):
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    found += [path] if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER else []
    return sorted(found, key=lambda path: -path.stat().st_size)


def seed_lines(seed: Path, folder: Path, *left_out: str) -> list[str]:
    """A virtual environment works only where it was made, and is too large to copy for each rollout."""
    excluded = [path.name for path in sorted(seed.iterdir()) if is_environment(path)]
    excluded += [name for name in left_out if (seed / name).exists()]
    return [line(["seed"], relative(seed, folder)), *([line(["exclude"], excluded)] if excluded else [])]
