"""A task's `files`, which its agent can upload."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from readproof.common.errors import InputError
from readproof.common.templates import fill_text
from readproof.journal.case import MAX_FILE_BYTES
from readproof.orchestrator.config.rows import Parameters


def files_by_name(written: str | Sequence[str], row: Parameters, folder: Path, place: str) -> dict[str, Path]:
    """A path can hold a parameter, and is left out for a row in which it comes to nothing."""
    names = (fill_text(path, row, place) for path in ([written] if isinstance(written, str) else written))
    files: dict[str, Path] = {}
    for path in (folder / name for name in names if name):
        if not path.is_file():
            raise InputError(f"{place}: there is no file {path}")
        if files.setdefault(path.name, path) != path:
            raise InputError(f"{place}: two files are called {path.name}, and an agent knows a file by its name")
    if sum(path.stat().st_size for path in files.values()) > MAX_FILE_BYTES:
        raise InputError(f"{place}: one case's files can hold {MAX_FILE_BYTES // 1_000_000} MB in all")
    return files


def hashes_of(path: Path) -> tuple[str, ...]:
    """Its SHA-256 digest, and then the others that apps keep of an upload."""
    return _hashes(path.absolute(), path.stat().st_mtime_ns)


@lru_cache(maxsize=4096)
def _hashes(path: Path, changed_at: int) -> tuple[str, ...]:
    """Cached, since every case of a task names the same files."""
    content = path.read_bytes()
    return tuple(hashlib.new(name, content, usedforsecurity=False).hexdigest() for name in ("sha256", "sha1", "md5"))
