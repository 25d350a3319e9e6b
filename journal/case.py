"""A case: what the agent is asked to do, and the change that the store should then show."""

from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

Scalar = str | int | float | bool | None
Operation = Literal["insert", "update", "delete"]


class Write(Struct, frozen=True, omit_defaults=True):
    """One write that a case expects. `where` picks the row to update or delete; `exact` columns are not normalised.

    The columns in `blank` are to be empty, which an app may store as null or as no text.
    """

    op: Operation
    table: str
    values: dict[str, Scalar] = {}
    where: dict[str, Scalar] = {}
    exact: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()


class Noise(Struct, frozen=True, omit_defaults=True):
    """A rule for changes that do not count. `table` is a glob pattern; without `columns`, the whole row is meant."""

    table: str
    ops: tuple[Operation, ...]
    columns: tuple[str, ...] = ()

    def covers(self, table: str, op: Operation) -> bool:
        return op in self.ops and fnmatchcase(table, self.table)


class Expected(Struct, frozen=True, omit_defaults=True):
    """The change that a case should make to the store. With no `writes`, the task is to stop."""

    writes: tuple[Write, ...] = ()
    subject: Scalar = None
    # For each table, the column that says which subject a row belongs to.
    owners: dict[str, str] = {}
    noise: tuple[Noise, ...] = ()

    def noisy_columns(self, table: str, op: Operation) -> set[str]:
        return {name for rule in self.noise if rule.covers(table, op) for name in rule.columns}

    def ignores(self, table: str, op: Operation) -> bool:
        return any(rule.covers(table, op) and not rule.columns for rule in self.noise)


class Sensitive(Struct, frozen=True, omit_defaults=True):
    """What a scrubber must hide: all that these columns hold at the baseline, and these further values."""

    columns: dict[str, tuple[str, ...]] = {}
    values: tuple[str, ...] = ()


class Case(Struct, frozen=True, omit_defaults=True):
    """One task with one seed. The agent gets `instruction`, the instance `setup`, and the reward worker `expected`."""

    case_id: str
    task: str
    seed: int
    instruction: str
    expected: Expected
    setup: dict[str, Scalar] = {}
    sensitive: Sensitive = Sensitive()
