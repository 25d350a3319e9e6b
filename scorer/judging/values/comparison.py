"""When a stored value counts as the expected one, or as unchanged."""

import re
import unicodedata
from collections.abc import Hashable

import msgspec

from readproof.scorer.judging.values.secrecy import HIDDEN, without_credentials
from readproof.scorer.judging.values.spellings import is_unix_time, number, same_json, same_time, words

SHOWN_CHARACTERS = 160
# Far enough past the cut to see the whole of a token that starts before it.
_SEARCHED_CHARACTERS = 1000
_TRUTH = {"true": 1, "false": 0}
_FLAGS = _TRUTH | {"t": 1, "f": 0}
# With a plus or a zero in front, digits are a phone number or a code.
_AMOUNT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_AMOUNT_WORDS = frozenset(
    re.findall(
        r"\w+", "amount balance cost discount dose fee height hours price qty quantity rate salary tax total weight"
    )
)


def same(expected: object, found: object, *, exact: bool = False) -> bool:
    """Two texts compare as text, but for times and JSON. If either side is a number, both must read as that number."""
    if exact:
        return type(expected) is type(found) and expected == found
    if isinstance(expected, str) and isinstance(found, str):
        if normal(expected) == normal(found):
            return True
        # A spreadsheet writes its flags in capitals. Other text is not taken for a flag beside text.
        if expected in ("TRUE", "FALSE", "True", "False"):
            word = expected.lower()
            return found.lower() in (word, word[0], str(_TRUTH[word]))
        return same_time(expected, found) or same_json(expected, found)
    if isinstance(expected, bool) and found in ("t", "f"):
        return expected == (found == "t")
    if isinstance(expected, int | float) or isinstance(found, int | float):
        return number(_flag(expected)) == number(_flag(found)) or is_unix_time(expected, found)
    return expected is found or same_json(expected, found)


def respelled(column: str, old: object, new: object) -> bool:
    """Whether a stored value has only been written in another way."""
    if same_time(old, new) or same_json(old, new):
        return True
    texts = [value for value in (old, new) if isinstance(value, str)]
    if (amount := number(old)) is None or amount != number(new) or not all(map(_AMOUNT.fullmatch, texts)):
        return False
    # As text, 1.1 and 1.10 are one price but two versions.
    return len(texts) < 2 or not all("." in text for text in texts) or is_amount(column)


def likeness(value: object) -> Hashable:
    """What a value shares with all that it is the `same` as or `respelled` as, unless it is a time or JSON.

    Values that differ may share it too. All blank values do.
    """
    if type(value) is int:
        return value
    if not isinstance(value, str):
        return number(value)
    text = normal(value)
    if (amount := number(text)) is not None:
        return amount
    return _FLAGS.get(text.lower(), text or None)


def is_amount(column: str) -> bool:
    return not _AMOUNT_WORDS.isdisjoint(words(column))


def retyped(old: object, new: object) -> bool:
    """Whether a text differs only as it does after a trip through a form's field."""
    if isinstance(old, str) and isinstance(new, str):
        return normal(old) == normal(new)
    return is_blank(old) and is_blank(new)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_zero(value: object) -> bool:
    return isinstance(value, int | float) and not value


def show(value: object) -> str:
    """A value for a line of evidence: quoted, on one line, and short."""
    text = without_credentials(msgspec.json.encode(value).decode()[:_SEARCHED_CHARACTERS])
    if text == f'"{HIDDEN}"':
        return HIDDEN
    return text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."


def normal(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def _flag(value: object) -> object:
    return _TRUTH.get(value.strip().lower(), value) if isinstance(value, str) else value


def was_filled(column: str, old: object, new: object) -> bool:
    return not (is_blank(new) or same(0, new) or retyped(old, new) or respelled(column, old, new) or old == new)
