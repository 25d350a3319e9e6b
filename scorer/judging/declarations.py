"""The lines of an experiment's [noise] table that would declare some changes."""

import json
import re
import tomllib
from collections.abc import Iterable

from readproof.journal.case import Expected, Operation

# For each table and operation: its columns, or None for whole rows.
Undeclared = dict[tuple[str, Operation], set[str] | None]


def noise_lines(undeclared: Undeclared, expected: Expected) -> tuple[str, ...]:
    """A line repeats the columns that are declared already, so that it can replace the one that is there."""
    lines = []
    for (table, op), columns in sorted(undeclared.items()):
        pattern = re.sub(r"[*?\[]", r"[\g<0>]", table)
        lines.append(_line(pattern, op, columns and columns | expected.noisy_columns(table, op)))
    return tuple(lines)


def merged_lines(lines: Iterable[str]) -> list[str]:
    """One line for each table and operation, since TOML allows a key only once."""
    merged: Undeclared = {}
    for line in lines:
        ((pattern, rule),) = tomllib.loads(line).items()
        ((op, columns),) = rule.items()
        known = merged.get((pattern, op), set())
        merged[pattern, op] = None if columns is True or known is None else known | set(columns)
    return sorted(_line(pattern, op, columns) for (pattern, op), columns in merged.items())


def _line(pattern: str, op: Operation, columns: set[str] | None) -> str:
    key = pattern if re.fullmatch(r"[A-Za-z0-9_-]+", pattern) else json.dumps(pattern, ensure_ascii=False)
    value = json.dumps(True if columns is None else sorted(columns), ensure_ascii=False)
    # DEL is the one character that TOML wants escaped and JSON does not.
    return f"{key}.{op} = {value}".replace("\x7f", r"\u007f")
