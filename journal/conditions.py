"""Conditions: what a write can expect of a column, other than one plain value."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

ANY_ZONE = "any"


class _Condition(Struct, frozen=True, omit_defaults=True, tag=str.lower):
    """The options of all conditions."""


class Equals(_Condition, frozen=True):
    """The value is this one, which may be a list."""

    value: Any


class Near(_Condition, frozen=True):
    """The value is a number within `tolerance` of this one, or a time within so many seconds of it."""

    value: int | float | str
    tolerance: int | float


class Contains(_Condition, frozen=True):
    """The value is a text with this in it, or a list with this as an item."""

    text: str


class Pattern(_Condition, frozen=True):
    """All of the value matches a regular expression, in RE2's syntax."""

    pattern: str


class Filled(_Condition, frozen=True):
    """There is a value that was not there before."""


class Anything(_Condition, frozen=True):
    """The value is not checked."""


class Clock(_Condition, frozen=True):
    """The value is a time during the rollout, or a day of it, moved on by `days`. `tolerance` is in seconds.

    `during` is no part of a case: the judge takes it from the two reads of the store.
    """

    unit: Literal["now", "today"]
    days: int = 0
    tolerance: int | float = 2
    timezone: str = "UTC"
    format: str = ""
    during: tuple[datetime, datetime] | None = None


class KeyOf(_Condition, frozen=True):
    """The value is the key, or else the `column`, of the row that the case's write number `write` inserts in `table`.

    `keys` is no part of a case: the judge looks it up, and leaves it empty if there is no such row.
    """

    write: int
    table: str
    column: str = ""
    keys: tuple[Any, ...] | None = None


class File(_Condition, frozen=True):
    """The value is the content of one of the case's files, or one of its `hashes`, of which SHA-256 is the first."""

    name: str
    hashes: tuple[str, ...]


class Inside(_Condition, frozen=True):
    """The value is a document, in which one of the parts that `path` picks meets all of the conditions."""

    language: Literal["json", "html"]
    path: str
    conditions: "tuple[Condition, ...]"


Condition = Equals | Near | Contains | Pattern | Filled | Anything | Clock | KeyOf | File | Inside
