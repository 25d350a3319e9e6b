"""What a program prints: its report, and its log."""

import os
import re
from typing import IO, Any

from readproof.common.files import MIB
from readproof.journal.outcomes import AgentReport

MAX_LOG_BYTES = 16 * MIB

_REPORT = re.compile(r"^readproof: *(saved|stopped)\s*$", re.M | re.I)


class Output:
    """The file that a program's standard output and errors both go to."""

    def __init__(self, file: IO[Any]) -> None:
        self._file = file.fileno()
        self.descriptors = {1: self._file, 2: self._file}

    def report(self) -> AgentReport | None:
        """The last one so far."""
        reports = _REPORT.findall(self._read(max(0, self._size() - MIB), MIB))
        return None if not reports else "saved" if reports[-1].lower() == "saved" else "stopped"

    def log(self) -> str:
        """Past the limit the middle is left out, by whole lines, since half of a secret would not be masked."""
        size, half = self._size(), MAX_LOG_BYTES // 2
        if size <= MAX_LOG_BYTES:
            return self._read(0, size)
        start, end = self._read(0, half).rpartition("\n")[0], self._read(size - half, half).partition("\n")[2]
        note = f"[readproof keeps {MAX_LOG_BYTES // MIB} MiB of a log, and left out the middle of {size:,} bytes.]"
        return f"{start}\n{note}\n{end}"

    def _size(self) -> int:
        return os.fstat(self._file).st_size

    def _read(self, start: int, size: int) -> str:
        return os.pread(self._file, size, start).decode(errors="replace")
