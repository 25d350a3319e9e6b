"""The built-in scrubber, which swaps sensitive values for consistent placeholders and back."""

import heapq
import json
import re
import secrets
import unicodedata
from collections.abc import Callable, Sequence
from hashlib import blake2s
from urllib.parse import quote, quote_plus

from readproof.orchestrator.gateway.privacy import patterns
from readproof.orchestrator.gateway.privacy.matching import Match, Values, echoes, first_matches, next_match

_PLACEHOLDER = re.compile(patterns.PLACEHOLDER, re.I)
_WORD_WITH_NUMBER = re.compile(r"\b\w*_\d\w*")
# Numbers are drawn from the value and this key. Counting would give the task's own subject, which comes first, the
# lowest. With no key a provider could test its guess at a name, and with one for each rollout a date in the harness
# would change the prefix that the provider has cached.
_KEY = secrets.token_bytes(32)
# After this many numbers that are taken, one with a further digit is drawn.
_DRAWS = 16
# The word in a placeholder, where that is not the name of the match's kind.
_WORDS = {"Taken": "Id", "DeclaredDate": "Date", "MaybeDate": "Date", "MaybePhone": "Phone"}


class PlaceholderScrubber:
    """The default scrubber. It replaces names word by word, so a lone surname is caught and people stay distinct."""

    def __init__(self, sensitive: Sequence[str]) -> None:
        values = {unicodedata.normalize("NFC", value).strip() for value in sensitive}
        identifiers = {value for value in values if re.search(r"\d", value)}
        emails = {value for value in values if re.fullmatch(patterns.EMAIL, value)}
        # The words of an address's domain, such as "com", are nobody's name.
        names = (value.partition("@")[0] if value in emails else value for value in values - identifiers)
        words = {word for name in names for word in re.findall(r"[^\W\d_]+", name)}
        words = {word for word in words if len(word) > 1 or not word.isascii()}
        words, identifiers = _spellings(words), _spellings(identifiers)
        dates = {value for value in identifiers if re.fullmatch(patterns.DATE, value, re.I)}
        # A declared date is replaced even where what stands beside it makes it look like something else.
        self._values = Values(Id=identifiers - dates, DeclaredDate=dates, Name=words)
        self._declared = Values(Id=identifiers | emails, Name=words)
        self._declared_digits = {key for value in values for key in patterns.digit_keys(value)}
        self._echoes: dict[str, str] = {}
        self._issued: set[str] = set()
        self._placeholders: dict[str, str] = {}
        self._originals: dict[str, str] = {}

    def scrub(self, text: str) -> str:
        return self._scrub(text, self._is_sensitive)

    def scrub_declared(self, text: str) -> str:
        """Leaves whatever only looks like a date, a phone number or an address."""
        return self._scrub(text, self._is_declared)

    def restore(self, text: str) -> str:
        def original(match: re.Match[str]) -> str:
            return self._originals.get(match[0]) or self._originals.get(match[0].capitalize(), match[0])

        def word(match: re.Match[str]) -> str:
            restored = _PLACEHOLDER.sub(original, match[0])
            # A model that writes "Name_417xs" gets a word made that `scrub` would not know for a name.
            if restored != match[0] and not _PLACEHOLDER.fullmatch(match[0]) and restored not in self._echoes:
                self._echoes[restored] = match[0]
            return restored

        return _WORD_WITH_NUMBER.sub(word, text) if _PLACEHOLDER.search(text) else text

    def _scrub(self, text: str, wanted: Callable[[Match, str], bool]) -> str:
        text, parts, copied, position = unicodedata.normalize("NFC", text), [], 0, 0
        upcoming = sorted([*echoes(self._echoes, text), *self._values.matches(text), *first_matches(text)])
        while upcoming:
            match = heapq.heappop(upcoming)
            if match.start >= position and wanted(match, text):
                parts += [text[copied : match.start], self._replace(match)]
                copied = position = match.end
            # If it was not wanted, something sensitive may start inside it.
            position = max(position, match.start + 1)
            if match.pattern is not None and (following := next_match(match.pattern, text, position)):
                heapq.heappush(upcoming, following)
        return "".join([*parts, text[copied:]])

    def _is_sensitive(self, match: Match, text: str) -> bool:
        if (label := patterns.LABELS.get(match.kind)) is None:
            return True
        labelled = label.search(text, max(0, match.start - 40), match.start)
        return bool(labelled) or self._has_declared_digits(match.text)

    def _is_declared(self, match: Match, text: str) -> bool:
        if match.kind in ("Echo", "Taken", "Id", "Name") or self._has_declared_digits(match.text):
            return True
        return any(self._declared.matches(match.text))

    def _has_declared_digits(self, text: str) -> bool:
        return not self._declared_digits.isdisjoint(patterns.digit_keys(text))

    def _replace(self, match: Match) -> str:
        value, kind = match.text, _WORDS.get(match.kind, match.kind)
        if kind == "Echo":
            return self._echoes[value]
        # SMITH and Smith share a placeholder, spelt likewise, so that they still read as one person.
        ordinary_case = value.isupper() or value.islower() or value.istitle()
        plain = value.casefold() if kind == "Name" and ordinary_case else value
        if plain not in self._placeholders:
            self._placeholders[plain] = self._draw(kind, plain)
        placeholder = self._placeholders[plain]
        if kind == "Name" and (value.isupper() or value.islower()):
            placeholder = placeholder.upper() if value.isupper() else placeholder.lower()
        self._originals[placeholder] = value
        return placeholder

    def _draw(self, kind: str, value: str) -> str:
        draws = 0
        while True:
            lowest = 10 ** (2 + draws // _DRAWS)
            digest = blake2s(f"{draws} {value}".encode(errors="replace"), key=_KEY).digest()
            placeholder = f"{kind}_{lowest + int.from_bytes(digest) % (9 * lowest)}x"
            if placeholder not in self._issued:
                self._issued.add(placeholder)
                return placeholder
            draws += 1


def _spellings(values: set[str]) -> set[str]:
    """Also as an address has them, as JSON does, and as JSON does inside JSON, which is how tools' results come."""
    special = {value for value in values if not re.fullmatch(r"[A-Za-z0-9.-]*", value)}
    in_json = {json.dumps(value, ensure_ascii=escaped)[1:-1] for value in special for escaped in (True, False)}
    in_address = {spell(value, safe="") for value in special for spell in (quote, quote_plus)}
    return values | in_address | in_json | {json.dumps(value, ensure_ascii=False)[1:-1] for value in in_json}
