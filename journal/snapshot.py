"""A read of a store and a change to one, and how a rollout's case and reads are saved and loaded."""

import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from readproof.common.digests import canonical
from readproof.common.files import MIB, read_json
from readproof.journal.baseline import BaselineFile, BaselineRows, open_baseline
from readproof.journal.baseline import Row as Row
from readproof.journal.case import Case, Operation
from readproof.journal.folder import RolloutFolder

MAX_READ_BYTES = 64 * MIB

T = TypeVar("T")


class Table(Struct, frozen=True, omit_defaults=True):
    """The rows of one table. `key` is empty for a table without a primary key.

    `defaults` has what a column of a new row holds if nobody sets it, for the columns of which the store can tell.
    `references` has the table that a column leads to, for the columns of the foreign keys that the store declares.
    """

    rows: Sequence[Row]
    key: tuple[str, ...] = ()
    defaults: Row = {}
    references: dict[str, str] = {}

    @property
    def columns(self) -> set[str]:
        """Those that any row has."""
        return {name for row in (self.rows[:1] if isinstance(self.rows, BaselineRows) else self.rows) for name in row}


class Change(Struct, frozen=True, omit_defaults=True):
    """A change to one row. An insert has no `old` and a delete no `new`; an `undone` one is only in the write log."""

    table: str
    old: Row | None = None
    new: Row | None = None
    undone: bool = False

    @property
    def op(self) -> Operation:
        return "insert" if self.old is None else "delete" if self.new is None else "update"

    @property
    def states(self) -> list[Row]:
        return [row for row in (self.old, self.new) if row is not None]

    @property
    def columns(self) -> set[str]:
        """The columns that it sets, alters or removes."""
        if self.old is None or self.new is None:
            return set(self.old or self.new or ())
        old, new = self.old, self.new
        return {name for name in old | new if canonical(old.get(name)) != canonical(new.get(name))}


class Snapshot(Struct, frozen=True):
    """One read of a store. `log` is every write so far, oldest first, where the app has such a log.

    The two reads that a rollout is judged by have `read_at`: when the first began, and when the second ended.
    """

    tables: dict[str, Table]
    log: list[Change] = []
    read_at: datetime | None = None


class _Difference(Struct, frozen=True):
    """`BaselineRows` as they are saved. They are no list, so a release that knows no baseline files refuses them."""

    baseline: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    lines: tuple[int, int]
    removed: list[int]
    added: Sequence[Row]


class _SavedTable(Struct, frozen=True, omit_defaults=True):
    """A `Table` as it is saved."""

    rows: Sequence[Row] | _Difference
    key: tuple[str, ...] = ()
    defaults: Row = {}
    references: dict[str, str] = {}


class _SavedRead(Struct, frozen=True):
    """A `Snapshot` as it is saved. Only one that refers to a baseline file states its format."""

    tables: dict[str, _SavedTable]
    log: list[Change] = []
    read_at: datetime | None = None
    format: Literal[2] | msgspec.UnsetType = msgspec.UNSET


def storable(value: T) -> T | str:
    """JSON would turn every number that is not finite into null, so such a number stands as its name."""
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def save_evidence(path: Path, evidence: object) -> None:
    data = msgspec.json.encode(evidence)
    path.parent.mkdir(parents=True, exist_ok=True)
    # JSON is digested by line, and a line has a limit.
    path.write_bytes((msgspec.json.format(data, indent=1) if len(data) > MIB else data) + b"\n")


def save_snapshot(path: Path, read: Snapshot) -> None:
    """In a rollout's folder. The baseline files that it refers to are saved first, in the run's."""
    for file in baseline_files(read):
        file.save(_baseline_path(path, file.digest))
    save_evidence(path, saved_form(read))


def baseline_files(read: Snapshot) -> set[BaselineFile]:
    return {table.rows.file for table in read.tables.values() if isinstance(table.rows, BaselineRows)}


def saved_form(read: Snapshot) -> Struct:
    def saved(rows: Sequence[Row]) -> Sequence[Row] | _Difference:
        if not isinstance(rows, BaselineRows):
            return rows
        return _Difference(rows.file.digest, (rows.lines.start, rows.lines.stop), sorted(rows.removed), rows.added)

    tables = {name: _SavedTable(saved(t.rows), t.key, t.defaults, t.references) for name, t in read.tables.items()}
    return _SavedRead(tables, read.log, read.read_at, 2 if baseline_files(read) else msgspec.UNSET)


def load_snapshot(path: Path) -> Snapshot:
    def loaded(rows: Sequence[Row] | _Difference) -> Sequence[Row]:
        if not isinstance(rows, _Difference):
            return rows
        file = open_baseline(_baseline_path(path, rows.baseline))
        return BaselineRows(file, range(*rows.lines), frozenset(rows.removed), rows.added)

    read = _read_saved(path)
    tables = {name: Table(loaded(t.rows), t.key, t.defaults, t.references) for name, t in read.tables.items()}
    return Snapshot(tables, read.log, read.read_at)


def baselines_of(path: Path) -> set[str]:
    """The digests of the baseline files that a saved read refers to."""
    return {table.rows.baseline for table in _read_saved(path).tables.values() if isinstance(table.rows, _Difference)}


def _read_saved(path: Path) -> _SavedRead:
    return read_json(path, _SavedRead, 16 * MAX_READ_BYTES)


def _baseline_path(read: Path, digest: str) -> Path:
    return RolloutFolder(read.parent).run.baseline(digest)


def sensitive_values(case: Case, read: Snapshot) -> list[str]:
    stored = (
        row.get(column)
        for table, columns in case.sensitive.columns.items()
        for row in (read.tables[table].rows if table in read.tables else ())
        for column in columns
    )
    return sorted({str(value) for value in stored if value is not None} | set(case.sensitive.values))
