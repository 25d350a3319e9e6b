"""What looks like an e-mail address, a date or a phone number, and not like a dose, a version or coordinates."""

import re

# What follows an escape starts afresh, though the escape ends in a letter or a digit. These are the escapes of JSON,
# Python and addresses, and a terminal's colours.
_ESCAPES = (r"\\[nrt]|\[[mK]", r"%[0-9a-f]{2}|[\[;]\dm", r"\\x[0-9a-f]{2}|[\[;]\d\dm", r"\\u[0-9a-f]{4}")
AFTER_ESCAPE = "|".join(f"(?<={same_length})" for same_length in _ESCAPES)
NUMBER_START = rf"(?:(?<!\d)|{AFTER_ESCAPE})"
_LETTER = "A-Za-z\u00c0-\u024f"
# Scripts without spaces have no word edges.
WORD_START, WORD_END = rf"(?:(?<![{_LETTER}])|{AFTER_ESCAPE})", rf"(?![{_LETTER}])"

# The closing letter keeps a digit that follows from becoming part of the number.
PLACEHOLDER = r"(?:name|id|date|phone|email)_\d+x"
EMAIL = r"(?<![\w.+-])[\w.+-]{1,64}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"

_NO_UNIT = r"(?! ?(?:(?:mg|mcg|[µu]g|kg|ml|iu|units|mmol|meq|px|(?-i:g|[cm]m))\b|%(?![0-9a-f]{2})))"
_NO_VERSION = r"(?<!\bv)(?<!version )(?<!version: )(?<!release )(?<!==)"

_DAY, _MONTH, _YEAR = r"(?:3[01]|[12]\d|0?[1-9])", r"(?:1[0-2]|0?[1-9])", r"(?:1[89]|2[01])\d\d"
_PADDED_DAY, _PADDED_MONTH = r"(?:3[01]|[12]\d|0[1-9])", r"(?:1[0-2]|0[1-9])"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NTH = r"\d{1,2}(?:st|nd|rd|th)?"
_SLASH = r"(?:[-/]|%2F)"


def _either_order(day: str, month: str, mark: str) -> str:
    return f"(?:{day}{mark}{month}|{month}{mark}{day}){mark}"


_DATES = (
    rf"\d{{4}}{_SLASH}{_MONTH}{_SLASH}{_DAY}",
    rf"{_either_order(_DAY, _MONTH, _SLASH)}\d{{4}}{_NO_UNIT}",
    rf"(?<!\d\.)(?:{_either_order(_DAY, _MONTH, _SLASH)}\d\d|\d\d{_SLASH}{_PADDED_MONTH}{_SLASH}{_PADDED_DAY})"
    rf"(?!\.\d){_NO_UNIT}",
    rf"{_NO_VERSION}(?:{_YEAR}\.{_MONTH}\.{_DAY}|{_either_order(_DAY, _MONTH, '[.]')}{_YEAR})",
    # With dots and a short year, only two digits in each part tell a date from a version.
    rf"{_NO_VERSION}(?<!\d\.){_either_order(_PADDED_DAY, _PADDED_MONTH, '[.]')}\d\d(?!\.\d)",
    rf"{_NTH}(?:\sof)?[\s-]{_MONTH_NAME},?[\s-]\d{{4}}|{_MONTH_NAME}\s{_NTH},?\s\d{{4}}",
    rf"(?<!\d\.)(?:19|20)\d\d{_PADDED_MONTH}{_PADDED_DAY}",
)
DATE = rf"{NUMBER_START}(?:{'|'.join(_DATES)})(?!\d)"

_NO_POINTER = "".join(rf"(?<!\b{word} )" for word in ("click", "click at", "size", "box", "viewbox", "coordinates"))
_NEXT_DIGIT = r"(?:[ ().-]{0,2}\d)"
# The ten-digit form first, and the open ones without an upper limit, so that no part of a second number is left.
_PHONES = (
    r"(?:1[ .-])?(?:\(\d{3}\)[ .-]?\d{3}[ .-]|\d{3}[ .-]?\d{3}-|\d{3}\.\d{3}\.)\d{4}",
    # With a country code, which a latitude such as +37.7749 is not.
    rf"\+(?!\d{{1,3}}\.\d{{3,8}}(?![\d.]))\(?\d{_NEXT_DIGIT}{{8,}}",
    rf"(?<!\d[.,:])\(?0\d{_NEXT_DIGIT}{{7,}}",
    r"\(\d{2,5}\)[ .-]?\d(?:[ .-]?\d){6,}",
    rf"(?<!\d\.)(?=(?:-?\d){{9}})\d++(?:-\d++)*+(?!\.\d){_NO_UNIT}",
    # Spaces also part coordinates, so only the usual groupings count, and those of card and insurance numbers.
    rf"(?<!\d\.){_NO_POINTER}"
    r"(?:(?:1 )?[2-9]\d\d \d{3} \d{4}|1[3-9]\d \d{4} \d{4}|[6-9]\d{4} \d{5}|[3-6]\d{3}(?: \d{4}){3}"
    r"|\d{3} \d\d \d{4})(?!\.\d)" + _NO_UNIT,
)
PHONE = rf"(?=[\d(+])(?<!\+){NUMBER_START}(?:{'|'.join(_PHONES)})(?!\d)"

# These count only after one of their `LABELS`, or with the digits of a declared value.
MAYBE_DATE = r"(?<!\d)\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d\d)(?!\d)"
MAYBE_PHONE = rf"(?<!\d)\d{_NEXT_DIGIT}{{8,15}}(?!\d)"
LABELS = {
    "MaybeDate": re.compile(r"\b(?:dated?|born|birth\w*|dob|geb\w*|\w*datum|on|since|until|due)\W{0,6}$", re.I),
    "MaybePhone": re.compile(
        r"\b(?:tel\w*|\w*phone|mobil\w*|cell|fax|call|contact)(?: (?:number|no|me|on|at))*\W{0,6}$", re.I
    ),
}


def digit_keys(text: str) -> set[str]:
    """What the spellings of one date, or of one long number, have in common."""
    numbers = re.findall(r"[0-9]+", text)
    if date := re.match(r"([0-9]{1,4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,4})(?![0-9]|[-/.][0-9])", text):
        return {str(sorted(int(part) % 100 for part in date.groups()))}
    digits = "".join(numbers)
    return {digits[start : start + 9] for start in range(len(digits) - 8)}
