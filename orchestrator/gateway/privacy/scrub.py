"""The built-in scrubber, which swaps sensitive values for consistent placeholders and back."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote, quote_plus

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DASH = r"(?:[-/.]|%2F)"
_PATTERNS = {
    "Email": r"(?<![\w.+-])[\w.+-]{1,64}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}",
    "Date": (
        rf"(?<!\d)(?:\d{{4}}{_DASH}\d{{1,2}}{_DASH}\d{{1,2}}|\d{{1,2}}{_DASH}\d{{1,2}}{_DASH}(?:\d{{4}}|\d\d)"
        rf"|{_DAY}(?:\sof)?[\s-]{_MONTH},?[\s-]\d{{4}}|{_MONTH}\s{_DAY},?\s\d{{4}}"
        r"|(?:19|20)\d\d[01]\d[0-3]\d)(?!\d)"
    ),
    # The ten-digit form first, and the rest without an upper limit, so that no part of a second number is left.
    "Phone": r"(?<![\d+])(?:\(?\d{3}\)?[ .-]?\d{3}[.-]\d{4}|\+?\(?\d(?:[ ().-]{0,2}\d){8,})(?!\d)",
}
# The closing letter keeps a digit that follows from becoming part of the number.
_PLACEHOLDER = re.compile(r"(?:name|id|date|phone|email)_\d+x", re.I)
_LETTER = "A-Za-z\u00c0-\u024f"
# Scripts without spaces have no word edges, and an escape such as \n or %2C ends in a letter.
_WORD_START = rf"(?:(?<![{_LETTER}])|(?<=\\[nrt])|(?<=%[0-9][A-F]))"


class PlaceholderScrubber:
    """The default scrubber. It replaces names word by word, so a lone surname is caught and people stay distinct."""

    def __init__(self, sensitive: Sequence[str]) -> None:
        values = {unicodedata.normalize("NFC", value).strip() for value in sensitive}
        identifiers = {value for value in values if re.search(r"\d", value)}
        words = {word for value in values - identifiers for word in re.findall(r"[^\W\d_]+", value)}
        words = {word for word in words if len(word) > 1 or not word.isascii()}
        # As they are spelt in an address, and in JSON.
        words |= {spelling for word in words for spelling in (quote(word), json.dumps(word)[1:-1])}
        identifiers |= {spell(value, safe="") for value in identifiers for spell in (quote, quote_plus)}
        dates = {value for value in identifiers if re.fullmatch(_PATTERNS["Date"], value, re.I)}
        self._kinds = {
            # Text that only looks like a placeholder gets one too, or restoring would turn it into a name.
            "Taken": _PLACEHOLDER.pattern,
            "Email": _PATTERNS["Email"],
            "Id": rf"(?<!\d)(?:{_any_of(identifiers - dates)})(?!\d)",
            "Date": _PATTERNS["Date"],
            "Phone": _PATTERNS["Phone"],
            "Name": rf"{_WORD_START}(?:{_any_of(words)})(?![{_LETTER}])",
        }
        self._echoes: dict[str, str] = {}
        self._compile()
        self._issued: Counter[str] = Counter()
        self._placeholders: dict[str, str] = {}
        self._originals: dict[str, str] = {}

    def scrub(self, text: str) -> str:
        return self._sensitive.sub(self._replace, unicodedata.normalize("NFC", text))

    def restore(self, text: str) -> str:
        def original(match: re.Match[str]) -> str:
            return self._originals.get(match[0]) or self._originals.get(match[0].capitalize(), match[0])

        def word(match: re.Match[str]) -> str:
            restored = _PLACEHOLDER.sub(original, match[0])
            # A model that writes "Name_1xs" gets a word made that `scrub` would not know for a name.
            if restored != match[0] and not _PLACEHOLDER.fullmatch(match[0]) and restored not in self._echoes:
                self._echoes[restored] = match[0]
                self._compile()
            return restored

        return re.sub(r"\w+", word, text)

    def _compile(self) -> None:
        kinds = {"Echo": f"(?-i:{_any_of(set(self._echoes))})"} | self._kinds
        self._sensitive = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.I)

    def _replace(self, match: re.Match[str]) -> str:
        if match.lastgroup == "Echo":
            return self._echoes[match[0]]
        value, kind = match[0], "Id" if match.lastgroup == "Taken" else str(match.lastgroup)
        # SMITH and Smith share a placeholder, spelt likewise, so that they still read as one person.
        ordinary_case = value.isupper() or value.islower() or value.istitle()
        plain = value.casefold() if kind == "Name" and ordinary_case else value
        if plain not in self._placeholders:
            self._issued[kind] += 1
            self._placeholders[plain] = f"{kind}_{self._issued[kind]}x"
        placeholder = self._placeholders[plain]
        if kind == "Name" and (value.isupper() or value.islower()):
            placeholder = placeholder.upper() if value.isupper() else placeholder.lower()
        self._originals[placeholder] = value
        return placeholder


def _any_of(values: set[str]) -> str:
    """Longest first. With no values, a pattern that never matches."""
    return "|".join(map(re.escape, sorted(values, key=lambda value: (-len(value), value)))) or "(?!)"
