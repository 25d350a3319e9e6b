"""A task's `files`, which its agent can upload."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from readproof.common.digests import digest_file
from readproof.common.errors import InputError
from readproof.journal.case import MAX_FILE_BYTES
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.config.templates import fill_text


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


def digest_of(path: Path) -> str:
    return _digest(path.absolute(), path.stat().st_mtime_ns)


@lru_cache(maxsize=4096)
def _digest(path: Path, changed_at: int) -> str:
    """Cached, since every case of a task names the same files."""
    return digest_file(path)
