"""Reading files that people saved, and writing files that must survive a crash."""

import codecs
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from readproof.common.errors import InputError

T = TypeVar("T")

MIB = 1024 * 1024
MAX_LINE_BYTES = 16 * MIB


def read_text(path: Path, limit: int = MIB) -> str:
    """The text of a UTF-8 file, without its byte-order mark and with `\\n` line ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(min(limit, path.stat().st_size or limit) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > limit:
        raise InputError(f"{path} is longer than the limit of {limit:,} characters")
    return text


def require_utf8_path(path: Path) -> None:
    """For a path that is stored, or sent to another process."""
    try:
        os.fsencode(path)
        str(path).encode()
    except UnicodeEncodeError:
        raise InputError(
            f"the path {str(path)!a} cannot be spelt in this locale; set PYTHONUTF8=1, or rename it in UTF-8"
        ) from None


def read_json(path: Path, kind: type[T], limit: int = 16 * MIB) -> T:
    try:
        return msgspec.json.decode(read_text(path, limit), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number and its line end. Only a torn last line has none."""
    try:
        with path.open("rb", buffering=1 << 16) as file:
            if file.read(3) != codecs.BOM_UTF8:
                file.seek(0)
            number = 0
            while line := file.readline(MAX_LINE_BYTES):
                number += 1
                if len(line) == MAX_LINE_BYTES:
                    raise InputError(f"{path} line {number}: longer than {MAX_LINE_BYTES // MIB} MiB")
                if not line.isspace():
                    yield number, line
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def whole_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines of one of our append-only files, stripped, leaving out a torn last one."""
    if path.exists():
        for number, line in read_lines(path):
            # No line of ours has a CR inside it. This is many lines with old Mac line ends, for the caller to refuse.
            if line.endswith(b"\n") or b"\r" in line.strip() or _is_json(line):
                yield number, line.strip()


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def prefetch(folder: Path, names: Iterable[str]) -> None:
    """Ask the disk for files that will soon be read, without waiting for them. Errors are left to that read."""
    if hasattr(os, "posix_fadvise"):
        for name in names:
            with suppress(OSError):
                # With these flags, a pipe in a file's place cannot block us, nor a link make us open a device.
                descriptor = os.open(f"{folder}/{name}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
                try:
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)


def sync(path: Path) -> None:
    """Make a file's contents, or a folder's entries, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """After a crash the file holds its old contents or the new ones, never a mixture."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(data)
    sync(draft)
    draft.replace(path)


def save(path: Path, record: object) -> None:
    """As JSON for people to read, and durably."""
    replace_file(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    sync(path.parent)


class AppendLog:
    """A JSON Lines file with one writer. Opening it cuts off a torn last line."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b", buffering=0)
        size = self._file.seek(0, os.SEEK_END)
        if size and os.pread(self._file.fileno(), 1, size - 1) != b"\n":
            tail = os.pread(self._file.fileno(), MAX_LINE_BYTES, max(0, size - MAX_LINE_BYTES))
            last = tail.rpartition(b"\n")[2]
            if _is_json(last.removeprefix(codecs.BOM_UTF8)):
                self._file.write(b"\n")
            else:
                self._file.truncate(size - len(last))
        sync(path.parent)

    def append(self, line: bytes, *, durably: bool = True) -> None:
        """Unless it is added `durably`, the line outlasts a kill, but not a power cut before the next `sync`."""
        size = self._file.seek(0, os.SEEK_END)
        rest = memoryview(line + b"\n")
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
            if durably:
                self.sync()
        except OSError:
            # A full disk leaves part of a line, which the next append would bury mid-file.
            self._file.truncate(size)
            raise

    def sync(self) -> None:
        """Make all lines so far durable. Any thread may do so."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
