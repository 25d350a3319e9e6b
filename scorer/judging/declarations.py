"""The lines of an experiment's [noise] table that would declare some changes."""

import json
import re
from collections.abc import Iterable

from readproof.journal.case import Expected, Operation

# For each table and operation: its columns, or None for whole rows.
Undeclared = dict[tuple[str, Operation], set[str] | None]


def noise_lines(undeclared: Undeclared, expected: Expected) -> tuple[str, ...]:
    """A line repeats the columns that are declared already, so that it can replace the one that is there."""
    lines = []
    for (table, op), columns in sorted(undeclared.items()):
        pattern = re.sub(r"[*?\[]", r"[\g<0>]", table)
        key = pattern if re.fullmatch(r"[A-Za-z0-9_-]+", pattern) else json.dumps(pattern, ensure_ascii=False)
        lines.append(_line(f"{key}.{op}", columns and columns | expected.noisy_columns(table, op)))
    return tuple(lines)


def merged_lines(lines: Iterable[str]) -> list[str]:
    """One line for each table and operation, since TOML allows a key only once."""
    merged: dict[str, set[str] | None] = {}
    for line in lines:
        key, written = re.fullmatch(r"(.*?\.(?:insert|update|delete)) = (true|\[.*\])", line, re.S).groups()  # type: ignore[union-attr]
        columns, known = json.loads(written), merged.get(key, set())
        merged[key] = None if columns is True or known is None else known | set(columns)
    return [_line(key, columns) for key, columns in sorted(merged.items())]


def _line(key: str, columns: set[str] | None) -> str:
    return f"{key} = {json.dumps(True if columns is None else sorted(columns), ensure_ascii=False)}"
