"""A task's rows of parameters, and which of them are held out."""

import csv
import datetime
import io
import math
from pathlib import Path

import msgspec

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.common.files import MIB, read_text
from readproof.journal.case import Scalar
from readproof.journal.meta import Split
from readproof.orchestrator.config.toml import section

Parameters = dict[str, Scalar]

MAX_FILE_CHARACTERS = 64 * MIB


def scalars(written: object, place: str) -> Parameters:
    """A TOML date is taken as the text that an app would store."""
    values = section(written, dict[str, object], place)
    dates = (datetime.date, datetime.time)
    return {
        name: str(value) if isinstance(value, dates) else section(value, Scalar, f"{place}.{name}")  # type: ignore[arg-type]
        for name, value in values.items()
    }


def read_rows(written: str | list[object], folder: Path, place: str) -> list[Parameters]:
    if isinstance(written, list):
        rows = [scalars(row, f"{place} {number}") for number, row in enumerate(written, 1)]
    elif (reader := _READERS.get(Path(written).suffix.lower())) is None:
        raise InputError(f"{place}: {written} must end in {' or '.join(_READERS)}")
    else:
        rows = reader(folder / written, read_text(folder / written, MAX_FILE_CHARACTERS))
    if not rows:
        raise InputError(f"{place}: there are no rows")
    return rows


def _from_csv(file: Path, text: str) -> list[Parameters]:
    reader = csv.reader(io.StringIO(text), strict=True, skipinitialspace=True)
    header, rows = None, list[Parameters]()
    try:
        for cells in ([cell.strip() for cell in line] for line in reader):
            if not any(cells):
                continue
            if header is None:
                header = cells
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{file}: two columns are named {twice[0]!r}")
            elif len(cells) < len(header) or any(cells[len(header) :]):
                raise InputError(
                    f"{file} line {reader.line_num}: {len(cells)} cells under {len(header)} column names; "
                    "the first line must be the names, and commas must part the cells"
                )
            else:
                rows.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    except csv.Error as error:
        raise InputError(f"{file} line {reader.line_num}: {error}") from None
    return rows


def _from_json_lines(file: Path, text: str) -> list[Parameters]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [scalars(msgspec.json.decode(line), f"{file} line {number}")] if line.strip() else []
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{file} line {number}: {error}") from None
    return rows


_READERS = {".csv": _from_csv, ".jsonl": _from_json_lines, ".ndjson": _from_json_lines}


def split_rows(rows: list[Parameters], share: float, split: Split) -> list[Parameters]:
    """By each row's contents, so that equal rows fall on one side and their order makes no difference.

    Where there is nothing to hold out, both sides have every row.
    """
    if split == "all" or not share or len(digests := sorted(set(map(digest_value, rows)))) < 2:
        return rows
    held = set(digests[: min(len(digests) - 1, math.ceil(share * len(digests)))])
    return [row for row in rows if (digest_value(row) in held) == (split == "held-out")]
