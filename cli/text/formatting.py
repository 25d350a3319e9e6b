"""Tables, counts and commands as text. What users wrote stays plain text inside them."""

import csv
import io
import json
import re
import shlex
from collections.abc import Sequence

import msgspec

from readproof.common.errors import printable
from readproof.orchestrator.config.experiment import SETTINGS

Rows = Sequence[Sequence[object]]

# An underscore inside a word, as in `right_record`, is no markup.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"^( *)(#(?=#* |#*$)|[-+](?= |$)|\d+[.)](?= |$))")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def signed_verdicts(count: int, key_id: str) -> str:
    if count == 1:
        return f"1 verdict and its evidence match a receipt signed by key {key_id[:16]}"
    return f"{count:,} verdicts and their evidence match receipts signed by key {key_id[:16]}"


def command(*words: object, runs: object = None) -> str:
    """A `readproof` command that can be pasted into a shell."""
    place = () if runs is None or str(runs) == SETTINGS["runs"].default else ("--runs", runs)
    return printable(shlex.join(map(str, ("readproof", *words, *place))))


def plain_table(rows: Rows) -> list[str]:
    """The first row is the header. The first column is set to the left, and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]


def markdown_table(rows: Rows, align: str = "---:") -> list[str]:
    header, *body = (f"| {' | '.join(markdown(str(cell)) for cell in row)} |" for row in rows)
    return [header, "|---|" + f"{align}|" * (len(rows[0]) - 1), *body]


def markdown(text: str) -> str:
    escaped = _INLINE_MARKUP.sub(r"\\\g<0>", printable(text))
    return _BLOCK_MARKUP.sub(lambda start: f"{start[0][:-1]}\\{start[0][-1]}", escaped)


def code_block(text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence, text, fence]


def csv_table(rows: Rows) -> list[str]:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([_csv_cell(cell) for cell in row] for row in rows)
    return [out.getvalue().removesuffix("\n")]


def _csv_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet would run such a cell as a formula.
    return "'" + printable(cell) if cell.lstrip().startswith(("=", "+", "-", "@")) else printable(cell)


def pretty_json(document: object) -> str:
    """As `json.dumps(indent=2)` writes it, several times faster."""
    text = json.dumps(document, default=msgspec.to_builtins)
    try:
        return msgspec.json.format(text)
    except msgspec.DecodeError:
        # Half of a surrogate pair, from another tool's journal.
        return json.dumps(json.loads(text), indent=2)
