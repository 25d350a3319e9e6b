"""Finding what may be sensitive in a text.

One regular expression could do it, but would be compiled again for each rollout's values, and would try every
alternative at every character. That took more time than all the rest of a model call.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from readproof.orchestrator.gateway.privacy import patterns

# Of the matches that start at one place, the first of these kinds counts.
KINDS = ("Echo", "Taken", "Email", "Id", "Date", "DeclaredDate", "Phone", "MaybeDate", "MaybePhone", "Name")


class Match(NamedTuple):
    """A part of a text, with the number of the `pattern` that found it. Matches sort by place, kind and length."""

    start: int
    rank: int
    negative_end: int
    text: str
    pattern: int | None = None

    @property
    def kind(self) -> str:
        return KINDS[self.rank]

    @property
    def end(self) -> int:
        return -self.negative_end


def _named(**kinds: str) -> str:
    return "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items())


_NUMBERS = _named(
    Date=patterns.DATE, Phone=patterns.PHONE, MaybeDate=patterns.MAYBE_DATE, MaybePhone=patterns.MAYBE_PHONE
)
# Each comes after a sign that is quick to look for, and without which it is not tried.
_PATTERNS = [
    (re.compile(sign, re.I), re.compile(pattern, re.I))
    for sign, pattern in (
        # Text that only looks like a placeholder gets one too, or restoring would turn it into a name.
        (r"_\d", _named(Taken=patterns.PLACEHOLDER)),
        (r"@|%40", _named(Email=patterns.EMAIL)),
        (r"\d", rf"(?=[\d(+])(?:{_NUMBERS})"),
        # A date that starts with its month's name.
        (r"\d[a-z]{0,2},?\s\d{4}", _named(Date=patterns.DATE)),
    )
]


def first_matches(text: str) -> Iterator[Match]:
    """The first match of each pattern."""
    for number, (sign, _) in enumerate(_PATTERNS):
        if sign.search(text) and (match := next_match(number, text, 0)):
            yield match


def next_match(pattern: int, text: str, position: int) -> Match | None:
    found = _PATTERNS[pattern][1].search(text, position)
    return found and Match(found.start(), KINDS.index(str(found.lastgroup)), -found.end(), found[0], pattern)


def _fold(text: str) -> str:
    """The text in one case. Unlike `casefold`, this keeps its length, so that a place in one is that in the other."""
    if len(folded := text.lower().upper()) == len(text):
        return folded
    # The two ligatures of "st" have one upper case, which is two letters.
    lower = (letter.lower()[0] for letter in text.replace("\ufb05", "\ufb06"))
    return "".join(letter if len(upper := letter.upper()) > 1 else upper for letter in lower)


_WORD_EDGES = re.compile(patterns.WORD_START, re.I), re.compile(patterns.WORD_END, re.I)
_NUMBER_EDGES = re.compile(patterns.NUMBER_START, re.I), re.compile(r"(?!\d)")


class Values:
    """Declared values of each kind, which are found in any case, but not as a part of a longer word or number."""

    def __init__(self, **kinds: Iterable[str]) -> None:
        self._values = {(_fold(value), kind) for kind, values in kinds.items() for value in values}

    def matches(self, text: str) -> Iterator[Match]:
        folded = _fold(text)
        for value, kind in [entry for entry in self._values if entry[0] in folded]:
            opens, closes = _WORD_EDGES if kind == "Name" else _NUMBER_EDGES
            for start in _places(value, folded):
                if opens.match(text, start) and closes.match(text, end := start + len(value)):
                    yield Match(start, KINDS.index(kind), -end, text[start:end])


def echoes(words: Iterable[str], text: str) -> Iterator[Match]:
    """These are found only in their own case, but anywhere."""
    for word in words:
        for start in _places(word, text):
            yield Match(start, KINDS.index("Echo"), -start - len(word), word)


def _places(part: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start
