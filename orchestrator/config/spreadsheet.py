"""Parameter rows from a CSV file, as spreadsheets save one and as people lay one out."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from readproof.common.errors import InputError
from readproof.common.templates import missing_hint, resolve
from readproof.journal.case import Scalar

# How many lines can be a title or notes above the column names.
_TOP_LINES = 20
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_OTHERWISE = "give the rows as JSON Lines, which are taken as they are"

_NUMBER = re.compile(r"[-+]?[$€£]?\s?(\d[\d.,\s]*+)[$€£%]?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.\s]*,\d+")
_FORMULA_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_TOTAL = re.compile(
    r"((grand |sub[ -]?)?total[es]?|sum|summe|gesamt|totaal|somme|suma|итого|合計|合计)\s*([:(].*)?", re.I
)
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|[-%$€£#]|°[CF]|[mkµ]?g|mcg|m?l|[cmk]m|mmHg|bpm|lbs?|(mg|g|mmol)/d?l|USD|EUR|GBP|min|(hour|day|year)s"
    r"|units?|text|string|number|integer|date|[dmy]{2,4}([-/.][dmy]{2,4}){2}",
    re.I,
)

_Kind = Literal["blank", "number", "text"]


class _Line(NamedTuple):
    """A row of the file that is not blank, with the number of the line on which it ends."""

    number: int
    cells: list[str]


def read_csv(file: Path, text: str, used: Collection[str]) -> list[dict[str, Scalar]]:
    """`used` holds the parameters that the task refers to. The line that names them is the header."""
    separators: Collection[str] = _SEPARATORS
    if declared := re.match(r'"?sep=([^\n"])"?[,;\t]*(?=\n)', text, re.I):
        separators, text = [declared[1]], text[declared.end() :]
    if (found := _find_header(file, text, separators, used)) is None:
        return []
    separator, header = found
    names = header.cells
    while not names[-1]:
        names.pop()
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{file} line {header.number}: two columns are named {twice[0]!r}")
    columns = []
    for name in used:
        if (column := resolve(name, names)) is None:
            raise InputError(
                f"{file} line {header.number}: the task uses {{{name}}}, but no column has that name"
                f"{missing_hint(name, list(filter(None, names)))}"
            )
        columns.append(names.index(column))

    lines = [line for line in _lines(file, text, separator) if line.number > header.number]
    for number, cells in lines:
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise InputError(
                f"{file} line {number}: {len(cells)} cells under {len(names)} column names on line {header.number}"
                f"; every line below those must be a case, with {_SEPARATORS.get(separator, separator)} between its "
                "cells and quotes around a cell that holds one"
            )
        del cells[len(names) :]
    _refuse_other_lines(file, names, lines)
    _refuse_unclear_cells(file, lines, columns, separator)
    return [{name: cell for name, cell in zip(names, line.cells, strict=True) if name} for line in lines]


def _lines(file: Path, text: str, separator: str) -> Iterator[_Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield _Line(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(f"{file} line {reader.line_num}: {error}; check its quotes") from None


def _find_header(file: Path, text: str, separators: Collection[str], used: Collection[str]) -> tuple[str, _Line] | None:
    """The first line that names most of the parameters, and the separator under which it does."""

    def fit(choice: tuple[str, _Line]) -> tuple[int, int, int]:
        number, cells = choice[1]
        return sum(resolve(name, cells) is not None for name in used), -number, len(cells)

    choices = []
    for separator in separators:
        # Quotes that are right under one separator are an error under the others.
        with suppress(InputError):
            for line in islice(_lines(file, text, separator), _TOP_LINES):
                choices.append((separator, line))
    if not choices:
        next(_lines(file, text, next(iter(separators))), None)
    return max(choices, key=fit, default=None)


def _refuse_other_lines(file: Path, names: list[str], lines: list[_Line]) -> None:
    """They are not left out instead, since a case that only looks like one would then be lost in silence."""
    rows = [line.cells for line in lines]
    # If the first row with such a label is a case, then so are the others.
    maybe_totals = {next((index for index, cells in enumerate(rows) if _is_labelled(cells)), 0), len(rows) - 1}
    for index, (number, cells) in enumerate(lines):
        if cells == names and len(names) > 1:
            what = "the column names again"
        elif index == 0 and _is_units(cells, rows[1:]):
            what = "a row of units"
        elif index in maybe_totals and _is_total(cells, rows[:index]):
            what = "a row of totals"
        else:
            continue
        shown = ", ".join(repr(cell) for cell in cells if cell)
        raise InputError(
            f"{file} line {number} ({shown}) looks like {what}, and would be run as a case; delete that line, "
            f"or if it is a case, {_OTHERWISE}"
        )


def _is_units(cells: list[str], below: Sequence[list[str]]) -> bool:
    if not below or any(_kind(cell) == "number" for cell in cells):
        return False
    columns = list(zip(*below, strict=True))
    over_numbers = [{_kind(cell) for cell in column} - {"blank"} == {"number"} for column in columns]
    has_gap = any(not cell and all(column) for cell, column in zip(cells, columns, strict=True))
    # Where the other cells are left blank, any word above numbers is their unit.
    return all(
        not cell or (numeric and has_gap) or (_UNIT.fullmatch(cell) and not any(map(_UNIT.fullmatch, column)))
        for cell, column, numeric in zip(cells, columns, over_numbers, strict=True)
    )


def _is_labelled(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, cells), "")))


def _is_total(cells: list[str], above: Sequence[list[str]]) -> bool:
    """A name such as Total is not enough: the row must also add up, or be unlike the others."""
    words = [cell for cell in cells if _kind(cell) == "text" and cell != "-"]
    if not above or len(words) > 1:
        return False
    columns = list(zip(cells, zip(*above, strict=True), strict=True))
    unlike = [_kind(cell) not in map(_kind, column) for cell, column in columns]
    adds_up = any(_amount(cell) and math.isclose(_amount(cell), sum(map(_amount, column))) for cell, column in columns)
    if _is_labelled(cells):
        return adds_up or any(unlike)
    # Such as "Total for March", or a label in another language or none, under a column of ids or names.
    return adds_up and ((unlike[0] and len(above) > 1) or any(map(_TOTAL.fullmatch, cells[0].split())))


def _kind(cell: str) -> _Kind:
    return "blank" if not cell else "number" if _NUMBER.fullmatch(cell) else "text"


def _amount(cell: str) -> float:
    """Only for telling a sum, so anything else counts as nothing."""
    try:
        return float(re.sub(r"[,\s$€£%]", "", cell))
    except ValueError:
        return 0


def _refuse_unclear_cells(file: Path, lines: list[_Line], columns: list[int], separator: str) -> None:
    # Spreadsheets save with semicolons where the comma is the decimal sign. The app may want either sign.
    numeric = [c for c in columns if separator == ";" and all(_kind(line.cells[c]) != "text" for line in lines)]
    for number, cells in lines:
        for column in columns:
            if _FORMULA_ERROR.fullmatch(cell := cells[column]):
                raise InputError(f"{file} line {number}: {cell} is a formula's error; mend that cell and save again")
            if column in numeric and _DECIMAL_COMMA.fullmatch(cell):
                raise InputError(
                    f"{file} line {number}: the comma in {cell!r} may be a decimal sign; write numbers as 1234.5, "
                    f"or if the app is to get the comma, {_OTHERWISE}"
                )
