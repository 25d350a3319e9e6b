"""What the readers of SQL databases share: the forms of values, the limit on a read, and the table of a query."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice

from readproof.common.files import MIB
from readproof.journal.baseline import narrowed
from readproof.journal.snapshot import Row, Table
from readproof.scorer.stores.base import StoreIsLarge, check_size

# A store whose rows take more than this is read by its parts, if it has any.
LARGE_BYTES = MIB


class RowCollector:
    """The collector of one read's rows, which refuses more than a store may hold."""

    def __init__(self, *, stops_if_large: bool = False) -> None:
        self._stops_if_large = stops_if_large
        self._sizes = Counter[str]()
        self._total = 0

    def collect(self, table: str, rows: Iterable[Row]) -> list[Row]:
        collected = []
        for row in rows:
            collected.append(row)
            self._sizes[table] += (size := len(repr(row)))
            self._total += size
            if self._stops_if_large and self._total > LARGE_BYTES:
                raise StoreIsLarge
            check_size(self._total, self._advice)
        return collected

    def _advice(self) -> str:
        return f"name table {self._sizes.most_common(1)[0][0]}, the largest that was read, in `skip`"


def query_table(columns: Sequence[str], rows: Iterable[Row]) -> Table:
    """The result of a store's `query`. As in JSON, its key is `id` unless `keys` names another."""
    if not columns:
        raise ValueError("its `query` must be one SELECT statement")
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"its `query` has two columns named {repeated[0]}; rename one with AS")
    collected, size = [], 0
    for row in rows:
        collected.append(row)
        size += len(repr(row))
        check_size(size, lambda: "have its `query` select fewer rows or columns")
    return Table(collected, ("id",) if "id" in columns else ())


def table_failure(table: str, cause: str) -> ValueError:
    return ValueError(f"table {table}: {cause}; `skip` can leave that table out")


def query_failure(cause: str) -> ValueError:
    return ValueError(f"its `query` failed: {cause}")


def plain_number(digits: str) -> int | float | str:
    """A decimal is a number if one holds it exactly, and is otherwise its digits, so that no digit is ever lost."""
    if len(digits) < 19 and digits.isdecimal():
        return int(digits)
    number = Decimal(digits)
    if abs(number.adjusted()) < 19 and number == number.to_integral_value():
        return int(number)
    if Decimal(repr(near := float(number))) == number:
        return near
    whole, _, fraction = digits.partition(".")
    return digits if "e" in digits.lower() else f"{whole}.{fraction.rstrip('0')}".removesuffix(".")


def may_default_to_null(rows: Sequence[Row], column: str, *, is_boolean: bool) -> bool:
    """Not a flag's column: apps store 0 for a box that was left unticked, whatever the column's own default is."""

    def holds(flag: bool | None) -> bool:
        return any(_as_flag(row[column]) is flag for row in narrowed(rows, _as_flag, {column: flag}))

    if is_boolean:
        return False
    # The first rows settle it for most columns, which then need no index in a large table.
    return any(_as_flag(row[column]) is None for row in islice(rows, 20)) or holds(None) or not holds(False)


def _as_flag(value: object) -> bool | None:
    return bool(value) if value in (0, 1) else None
