"""Finding runs and searches under the journal folder, without ever leaving it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from readproof.common.errors import InputError

Stamp = tuple[tuple[str, int, int], ...]


class NotFound(InputError):
    pass


@dataclass(frozen=True)
class JournalIndex:
    """A name is a folder of the journal, or `SEARCH/runs/NAME` for a search's own run."""

    root: Path

    def names(self, marker: str, under: str = "") -> list[str]:
        """Those of the folders that hold a file called `marker`."""
        folder = self.root / under
        if not self.holds(folder) or not folder.is_dir():
            return []
        found = (path for path in folder.iterdir() if os.path.lexists(path / marker))
        return sorted(path.relative_to(self.root).as_posix() for path in found)

    def folder(self, name: str, marker: str) -> Path:
        parts = name.split("/")
        plain = (len(parts) == 1 or (len(parts) == 3 and parts[1] == "runs")) and not {"", ".", ".."} & set(parts)
        path = self.root / name
        if not plain or "\0" in name or not os.path.lexists(path / marker):
            raise NotFound(f"There is no {'search' if marker == 'search.json' else 'run'} {name!r} in {self.root}.")
        self.confine([path])
        self.confine(path.iterdir())
        return path

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))

    def confine(self, paths: Iterable[Path]) -> None:
        """A journal can come from someone else, with links in it."""
        for path in paths:
            if not self.holds(path):
                raise InputError(f"{path} is a link that leads out of the journal folder, so it is not read")

    def confine_all(self, folder: Path) -> None:
        self.confine(filter(Path.is_symlink, folder.rglob("*")))


def stamp(folder: Path) -> Stamp:
    """Changes whenever a file directly in the folder does."""
    with os.scandir(folder) as entries:
        files = (entry for entry in entries if entry.name.endswith((".json", ".jsonl")))
        return tuple(sorted((file.name, (seen := file.stat()).st_size, seen.st_ctime_ns) for file in files))
