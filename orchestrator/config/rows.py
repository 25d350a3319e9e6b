"""A task's rows of parameters, and which of them are held out."""

import datetime
import math
from collections.abc import Collection
from pathlib import Path

import msgspec

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.common.files import MIB, read_text
from readproof.common.templates import missing_hint, resolve
from readproof.journal.case import Scalar
from readproof.journal.meta import Split
from readproof.orchestrator.config.spreadsheet import read_csv
from readproof.orchestrator.config.toml import section

Parameters = dict[str, Scalar]

MAX_FILE_CHARACTERS = 64 * MIB


def scalars(written: object, place: str) -> Parameters:
    """A TOML date is taken as the text that an app would store."""
    values = section(written, dict[str, object], place)
    texts = (str, datetime.date, datetime.time)
    return {
        name: str(value) if isinstance(value, texts) else section(value, Scalar, f"{place}.{name}")  # type: ignore[arg-type]
        for name, value in values.items()
    }


def read_rows(written: str | list[object], folder: Path, place: str, used: Collection[str] = ()) -> list[Parameters]:
    """`used` holds the parameters that a file must give."""
    if isinstance(written, list):
        rows = [scalars(row, f"{place} {number}") for number, row in enumerate(written, 1)]
    elif (reader := _READERS.get(Path(written).suffix.lower())) is None:
        raise InputError(f"{place}: {written} must end in {' or '.join(_READERS)}; a spreadsheet can be saved as CSV")
    else:
        rows = reader(folder / written, read_text(folder / written, MAX_FILE_CHARACTERS), used)
    if not rows:
        raise InputError(f"{place}: there are no rows{'' if isinstance(written, list) else f' in {written}'}")
    return rows


def _from_json_lines(file: Path, text: str, used: Collection[str]) -> list[Parameters]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{file} line {number}"
        try:
            rows.append(row := scalars(msgspec.json.decode(line), place))
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{place}: {error}; each line must be one whole JSON object") from None
        for name in used:
            if resolve(name, row) is None:
                raise InputError(
                    f"{place}: the task uses {{{name}}}, but no key has that name{missing_hint(name, row)}"
                )
    return rows


_READERS = {".csv": read_csv, ".tsv": read_csv, ".jsonl": _from_json_lines, ".ndjson": _from_json_lines}


def split_rows(rows: list[Parameters], share: float, split: Split) -> list[Parameters]:
    """By each row's contents, so that equal rows fall on one side and their order makes no difference.

    Where there is nothing to hold out, both sides have every row.
    """
    if split == "all" or not share or len(digests := sorted(set(map(digest_value, rows)))) < 2:
        return rows
    held = set(digests[: min(len(digests) - 1, math.ceil(share * len(digests)))])
    return [row for row in rows if (digest_value(row) in held) == (split == "held-out")]
