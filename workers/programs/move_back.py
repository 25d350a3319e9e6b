"""A script that moves a program's new files to the agent's folder. It needs only the standard library.

Its input is a JSON list of each source, its destination, and whether the program replaced that on purpose.
"""

import filecmp
import itertools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

_LOGS = (".log", ".jsonl")


def move(source: Path, destination: Path, *, replaces: bool) -> None:
    """Another rollout may have made the same file meanwhile, and neither is lost."""
    if not source.is_symlink() and source.is_dir() and (destination.is_dir() or not os.path.lexists(destination)):
        destination.mkdir(exist_ok=True)
        for entry in source.iterdir():
            move(entry, destination / entry.name, replaces=replaces)
    elif source.is_symlink() or source.is_file():
        destination.parent.mkdir(parents=True, exist_ok=True)
        if destination.suffix in _LOGS and not replaces:
            with destination.open("ab") as log:
                log.write(source.read_bytes())
            return
        # By way of a draft, so that no other rollout sees half of the file.
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".readproof-") as drafts:
            draft = Path(shutil.copy2(source, drafts, follow_symlinks=False))
            draft.replace(destination if replaces else _claim(draft, destination))


def _claim(draft: Path, wanted: Path) -> Path:
    """The first of `name.txt`, `name.2.txt` and so on that is free, or already has the same contents."""
    name = wanted
    for number in itertools.count(2):
        try:
            name.touch(exist_ok=False)
            break
        except FileExistsError:
            if name.is_file() and draft.is_file() and filecmp.cmp(draft, name, shallow=False):
                break
        name = wanted.with_stem(f"{wanted.stem}.{number}")
    return name


if __name__ == "__main__":
    for source, destination, replaces in json.load(sys.stdin):
        try:
            move(Path(source), Path(destination), replaces=replaces)
        except OSError as error:
            print(f"[readproof could not keep {destination}: {error.strerror or error}]")
