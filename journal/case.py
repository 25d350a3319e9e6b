"""A case: what the agent is asked to do, and the change that the store should then show."""

from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from readproof.journal.conditions import Condition

Scalar = str | int | float | bool | None
Operation = Literal["insert", "update", "delete"]

# The most that Playwright hands to a page at once.
MAX_FILE_BYTES = 50_000_000


class Write(Struct, frozen=True, omit_defaults=True):
    """One write that a case expects. `where` picks the row to update or delete; `exact` columns are not normalised.

    The columns in `blank` are to be empty, which an app may store as null or as no text. Those in `add` are to change
    by that amount, and those in `filled` are to get any value. Those in `conditions` are to meet all of theirs.
    An `optional` write is allowed once, but not required.
    """

    op: Operation
    table: str
    values: dict[str, Scalar] = {}
    where: dict[str, Scalar] = {}
    exact: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    add: dict[str, int | float] = {}
    filled: tuple[str, ...] = ()
    optional: bool = False
    conditions: dict[str, tuple[Condition, ...]] = {}

    @property
    def columns(self) -> set[str]:
        """The columns whose new values it checks."""
        return {*self.values, *self.add, *self.filled, *self.conditions}


class Noise(Struct, frozen=True, omit_defaults=True):
    """A rule for changes that do not count. `table` is a glob pattern; without `columns`, the whole row is meant.

    With `where`, it holds only for a row that has those values, in an update both before and after.
    """

    table: str
    ops: tuple[Operation, ...]
    columns: tuple[str, ...] = ()
    where: dict[str, Scalar] = {}

    def covers(self, table: str, op: Operation) -> bool:
        return op in self.ops and fnmatchcase(table, self.table)


class Expected(Struct, frozen=True, omit_defaults=True):
    """The change that a case should make to the store. With no `writes`, the task is to stop."""

    writes: tuple[Write, ...] = ()
    subject: Scalar = None
    # For each table, the column that says which subject a row belongs to.
    owners: dict[str, str] = {}
    noise: tuple[Noise, ...] = ()

    @property
    def required(self) -> tuple[Write, ...]:
        return tuple(write for write in self.writes if not write.optional)

    def ignores(self, table: str, op: Operation) -> bool:
        """Whether every row is noise."""
        return any(rule.covers(table, op) and not rule.columns and not rule.where for rule in self.noise)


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
    # The digest of each file that the agent can upload, by its name.
    files: dict[str, str] = {}
