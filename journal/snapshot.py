"""A read of a store and a change to one, and how a rollout's case and reads are saved and loaded."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from readproof.common.digests import canonical
from readproof.common.files import MIB, read_json
from readproof.journal.case import Case, Operation

MAX_READ_BYTES = 64 * MIB

Row = dict[str, Any]
T = TypeVar("T")


class Table(Struct, frozen=True, omit_defaults=True):
    """The rows of one table. `key` is empty for a table without a primary key.

    `defaults` has what a column of a new row holds if nobody sets it, for the columns of which the store can tell.
    `references` has the table that a column leads to, for the columns of the foreign keys that the store declares.
    """

    rows: list[Row]
    key: tuple[str, ...] = ()
    defaults: Row = {}
    references: dict[str, str] = {}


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


def load_snapshot(path: Path) -> Snapshot:
    return read_json(path, Snapshot, 16 * MAX_READ_BYTES)


def sensitive_values(case: Case, read: Snapshot) -> list[str]:
    stored = (
        row.get(column)
        for table, columns in case.sensitive.columns.items()
        for row in (read.tables[table].rows if table in read.tables else ())
        for column in columns
    )
    return sorted({str(value) for value in stored if value is not None} | set(case.sensitive.values))
