"""Reading a value as the number, the moment or the JSON that it spells, so that two spellings can be compared."""

import json
import re
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

# The last two are a spreadsheet's. Without its point, "1,234" could be a little more than one.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|\d{1,3}(,\d{3})+\.\d+|\d(\.\d+)?E[+-]\d\d)", re.A)
# Python reads no more than six digits of a second, so any further ones must be zeros.
_TIME = r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_MOMENT = re.compile(rf"\d{{4}}-\d\d-\d\d([T ]{_TIME} ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?", re.A)
_DIGITS_ONLY = re.compile(r"\d{14}(\.\d{1,6})?", re.A)
_TIME_OF_DAY = re.compile(_TIME, re.A)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def number(value: object) -> Decimal | None:
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float):
        # Through its shortest spelling, so that 0.1 equals "0.1".
        return Decimal(repr(value))
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        return Decimal(value.strip().replace(",", ""))
    return None


def same_time(one: object, other: object) -> bool:
    """ISO dates and times. A date alone is its midnight, and a time without a zone is in UTC, as instances are."""
    first, second = _time(one), _time(other)
    if not (isinstance(first, datetime) and isinstance(second, datetime)):
        return first is not None and first == second
    if first.tzinfo and second.tzinfo:
        return first == second
    # Whether 09:30 is 09:30+01:00 or 10:30+01:00 depends on the app, so it is neither.
    return not (first.utcoffset() or second.utcoffset()) and first.replace(tzinfo=UTC) == second.replace(tzinfo=UTC)


def is_unix_time(moment: object, count: object) -> bool:
    """Whether a number counts the seconds, milliseconds or microseconds from 1970 to an ISO date and time."""
    if not isinstance(read := _time(moment), datetime) or type(count) not in (int, float):
        return False
    microseconds = (read.replace(tzinfo=read.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return number(count) in [Decimal(microseconds).scaleb(-digits) for digits in (0, 3, 6)]


def is_time(value: object) -> bool:
    return _time(value) is not None


def _time(value: object) -> datetime | time | None:
    if not isinstance(value, str):
        return None
    try:
        if _MOMENT.fullmatch(text := value.strip()):
            return datetime.fromisoformat(text[:11] + text[11:].replace(" ", "").replace("UTC", "Z"))
        if _DIGITS_ONLY.fullmatch(text):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
        return time.fromisoformat(text) if _TIME_OF_DAY.fullmatch(text) else None
    except ValueError:
        return None


def same_json(one: object, other: object) -> bool:
    """Objects and arrays, as text or not. The order of keys, spacing and escapes make no difference."""
    try:
        first = _document(one)
        return first is not None and first == _document(other)
    except (ValueError, ArithmeticError, RecursionError):
        return False


def is_document(value: object) -> bool:
    """Whether it is, or may spell, an object or an array."""
    return isinstance(value, dict | list) or (isinstance(value, str) and value.lstrip().startswith(("{", "[")))


def _document(value: object) -> object:
    if not is_document(value):
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    return json.loads(text, parse_int=_wrapped, parse_float=_wrapped, object_pairs_hook=_object)


def _wrapped(digits: str) -> tuple[Decimal]:
    """A bare 1 would equal true."""
    return (Decimal(digits),)


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice, and readers differ on which counts")
    return members


def words(name: str) -> list[str]:
    """The words of a table's or a column's name, in lower case."""
    return re.findall(r"[a-z]+", _CAMEL_CASE.sub("_", name).lower())
