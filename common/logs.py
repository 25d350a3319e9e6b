"""The JSON log in a run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import structlog
from structlog.typing import FilteringBoundLogger


class _Sink:
    """The logger that structlog writes its lines to."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def info(self, line: str) -> None:
        # The log is no evidence. On a full disk, the journal's own write reports the cause.
        with suppress(OSError):
            self._file.write(line.encode() + b"\n")

    warning = error = info


@contextmanager
def open_log(path: Path) -> Iterator[FilteringBoundLogger]:
    with path.open("ab", buffering=0) as file:
        yield structlog.wrap_logger(
            _Sink(file),
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.JSONRenderer(),
            ],
            wrapper_class=structlog.make_filtering_bound_logger("info"),
        ).bind()
