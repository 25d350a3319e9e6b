"""When a stored value counts as the expected one, and when a change is the one that a write expects."""

import re
import unicodedata
from decimal import Decimal

import msgspec

from readproof.journal.case import Expected, Scalar, Write
from readproof.journal.snapshot import Change, Row

_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_SHOWN_CHARACTERS = 160


def same(expected: object, found: object, *, exact: bool = False) -> bool:
    """Two texts compare as text. If either side is a number, both must read as that number."""
    if exact:
        return type(expected) is type(found) and expected == found
    if isinstance(expected, str) and isinstance(found, str):
        return _normal(expected) == _normal(found)
    if isinstance(expected, int | float) or isinstance(found, int | float):
        return _number(expected) == _number(found)
    return expected == found


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def show(value: object) -> str:
    """A value for a line of evidence: quoted, on one line, and short."""
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def _number(value: object) -> Decimal | None:
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float):
        # Through its shortest spelling, so that 0.1 equals "0.1".
        return Decimal(repr(value))
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value.strip()):
        return Decimal(value.strip())
    return None


def matches_write(change: Change, write: Write) -> bool:
    """Whether a change has the write's table, operation and row, whatever values it stored."""
    if change.undone or (change.table, change.op) != (write.table, write.op):
        return False
    return not differing_columns(write, write.where, change.old or {})


def differing_columns(write: Write, wanted: dict[str, Scalar], row: Row) -> list[str]:
    return [
        name
        for name, value in wanted.items()
        if not (name in write.blank and is_blank(value) and is_blank(row.get(name)))
        and (name not in row or not same(value, row[name], exact=name in write.exact))
    ]


def is_asked_for(change: Change, expected: Expected) -> bool:
    return any(matches_write(change, write) for write in expected.writes)
