"""Reading the rows that count in a run: the latest for each case."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from readproof.scorer.disk import read_json, read_lines
from readproof.scorer.errors import InputError
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.meta import Meta, check_format, read_meta
from readproof.scorer.journal.rows import EvidencedMark, Mark, Row
from readproof.scorer.journal.verdict import STATUSES, Status, derive_status

R = TypeVar("R", bound=Row)
Warn = Callable[[str], None]

_KNOWN = {status: status for status in STATUSES}


@dataclass(frozen=True)
class Run(Generic[R]):
    """`cases` is in the order of first appearance. `earlier` holds the rows that a later one replaced."""

    folder: RunFolder
    meta: dict[str, Any]
    cases: dict[str, R]
    earlier: list[R]

    @property
    def corpus_version(self) -> str:
        return str(self.meta.get("corpus_version", ""))

    @cached_property
    def ours(self) -> Meta | None:
        """The whole of `meta.json`, if readproof wrote the run."""
        return read_meta(self.folder)

    @property
    def not_run(self) -> int:
        """Planned cases that have no row."""
        return max(0, self.ours.cases - len(self.cases)) if self.ours else 0

    @property
    def commit(self) -> str:
        target = self.meta.get("target")
        return str(target.get("commit", "")) if isinstance(target, dict) else ""


def read_run(folder: RunFolder, kind: type[R], warn: Warn) -> Run[R]:
    """`kind` says how much of each row to keep."""
    meta = read_json(folder.meta, dict[str, Any])
    check_format(folder, meta.get("readproof_format"))
    cases: dict[str, R] = {}
    earlier = []
    for path in folder.shards:
        for row in _rows(path, kind, warn):
            rival = cases.setdefault(row.case_id, row)
            if rival is not row:
                if _moment(row) >= _moment(rival):
                    cases[row.case_id], row = row, rival
                earlier.append(row)
    run = Run(folder, meta, cases, earlier)
    if run.not_run:
        warn(f"run {folder.path.name!r} is unfinished: {run.not_run} of its cases have no verdict")
    return run


def _moment(row: Row) -> tuple[bool, str | float]:
    return isinstance(row.recorded_at, str) and row.recorded_at != "", row.recorded_at or 0


def _rows(path: Path, kind: type[R], warn: Warn) -> Iterator[R]:
    decode = msgspec.json.Decoder(kind).decode
    shapes: dict[tuple[Mark, ...], tuple[tuple[Mark, ...], Status]] = {}
    groups: dict[str, str] = {}
    unknown: dict[str, int] = {}
    for number, line in read_lines(path):
        try:
            try:
                row = decode(line)
            except msgspec.DecodeError:
                # Python's own `json` writes NaN and lone surrogates, which are not JSON to msgspec.
                row = msgspec.convert(json.loads(line), kind)
        except (ValueError, RecursionError) as error:
            if line.endswith(b"\n") or b"\r" in line or isinstance(error, msgspec.ValidationError):
                raise InputError(f"{path} line {number}: {_cause(error)}") from None
            warn(f"{path} line {number} is half written and was left out")
            break
        if not row.case_id:
            raise InputError(f"{path} line {number}: case_id is empty")

        checks = _from_dimensions(row.dimensions or {}) if row.checks is None else row.checks
        if (shape := shapes.get(checks)) is None:
            shape = shapes[checks] = (checks, derive_status(check.status for check in checks))
        row.checks, derived = shape
        group = row.pillar if row.group is msgspec.UNSET else row.group
        row.group = group if group is None else groups.setdefault(str(group), str(group))
        row.dimensions = row.pillar = None
        written = _KNOWN.get(row.status) if type(row.status) is str else None  # type: ignore[call-overload]
        if written is None and row.status:
            unknown.setdefault(repr(row.status)[:40], number)
        row.status = written or ("ERROR" if row.error else derived)
        yield row
    for status, number in list(unknown.items())[:5]:
        warn(f"{path} line {number}: {status} is not a case status, so it was derived from the checks")


def _from_dimensions(dimensions: dict[str, Any]) -> tuple[Mark, ...]:
    return tuple(
        EvidencedMark(name, "ok" if value is True else "fail" if value is False else "unmeasured")
        for name, value in dimensions.items()
    )


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON ({error.msg} at column {error.colno})"
    if "enum value" in str(error):
        return f"{error}; a check's status is ok, fail or unmeasured"
    return str(error)
