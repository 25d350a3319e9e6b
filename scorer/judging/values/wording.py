"""Conditions in words."""

from collections.abc import Callable, Iterable

from readproof.journal.conditions import (
    ANY_ZONE,
    Anything,
    Clock,
    Condition,
    Contains,
    Equals,
    File,
    Filled,
    Inside,
    KeyOf,
    Near,
    Pattern,
)
from readproof.scorer.judging.values.comparison import show
from readproof.scorer.judging.values.documents import split_path, steps
from readproof.scorer.judging.values.spellings import number

# Shows a value, given the name of the column or the member that holds it.
Shower = Callable[[str, object], str]


def in_words(conditions: Iterable[Condition], name: str, shown: Shower) -> str:
    """A phrase that can follow "expected" or "is"."""
    phrases = []
    language = None
    for condition in conditions:
        if isinstance(condition, Inside):
            inner = in_words(condition.conditions, name_in(condition, name), shown)
            start = "" if condition.language == language else f"{condition.language.upper()} "
            nested = any(isinstance(one, Inside) for one in condition.conditions)
            phrases.append(f"{start}whose {part_in_words(condition)} is {f'({inner})' if nested else inner}")
            language = condition.language
        else:
            phrases.append(_phrase(condition, lambda value: shown(name, value)))
    return " and ".join(phrases)


def name_in(inside: Inside, name: str) -> str:
    """The name that says whether a part is a credential: its member's, or else that of what holds it."""
    return steps(inside.path)[-1] if inside.language == "json" else name


def part_in_words(inside: Inside) -> str:
    if inside.language == "json":
        return inside.path
    selector, attribute = split_path(inside.path)
    return f"{attribute or 'text'} in <{selector}>" if selector else "text"


def _phrase(condition: Condition, shown: Callable[[object], str]) -> str:
    match condition:
        case Equals(value):
            return shown(value)
        case Near(value, tolerance):
            return f"within {tolerance}{' seconds' if number(value) is None else ''} of {shown(value)}"
        case Contains(text):
            return f"a value that contains {shown(text)}"
        case Pattern(pattern):
            return f"a value that matches /{pattern}/" if show(pattern) == shown(pattern) else "a value of a pattern"
        case Filled():
            return "a new value"
        case Clock():
            return _time_in_words(condition)
        case KeyOf(_, table, column, keys):
            known = f" ({shown(keys[0])})" if keys else ""
            return f"the {column or 'key'} of the new row of {table}{known}"
        case File(name):
            return f"the content of the file {show(name)}"
        case Anything() | Inside():
            return "anything"


def _time_in_words(clock: Clock) -> str:
    words = "the time of the rollout" if clock.unit == "now" else "the day of the rollout"
    if clock.days:
        words = f"{abs(clock.days)} day{'s' * (abs(clock.days) > 1)} {'after' if clock.days > 0 else 'before'} {words}"
    if clock.timezone != "UTC":
        words += f" in {'any time zone' if clock.timezone == ANY_ZONE else clock.timezone}"
    if clock.format:
        words += f" written as {clock.format}"
    if clock.during:
        words += " (it ran from {:%Y-%m-%d %H:%M:%S} to {:%H:%M:%S} UTC)".format(*clock.during)
    return words
