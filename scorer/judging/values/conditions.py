"""Whether a stored value meets a write's conditions."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from functools import lru_cache
from itertools import takewhile
from typing import Any

from readproof.common.digests import digest_bytes
from readproof.journal.conditions import (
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
from readproof.scorer.judging.values.clock import is_on_time, moment
from readproof.scorer.judging.values.comparison import is_blank, normal, respelled, retyped, same, was_filled
from readproof.scorer.judging.values.documents import EVERY, Place, json_document, leaves, parts, steps
from readproof.scorer.judging.values.spellings import number


def is_met(conditions: tuple[Condition, ...], old: object, new: object) -> bool:
    """`old` is what the column held before, if the row was there."""
    return all(holds(condition, old, new) for condition in conditions) and not stray_members(conditions, old, new)


def holds(condition: Condition, old: object, new: object) -> bool:
    """A time or a key that has not been looked up yet stands for any."""
    match condition:
        case Equals(value):
            return is_blank(new) if is_blank(value) else same(value, new)
        case Near():
            return _is_near(condition, new)
        case Contains(text):
            return any(same(text, item) for item in new) if isinstance(new, list) else _spaced(text) in _spaced(new)
        case Pattern(pattern):
            return compiled(pattern).fullmatch(normal(as_text(new)).encode(errors="replace")) is not None
        case Filled():
            return was_filled("", old, new)
        case Anything():
            return True
        case Clock():
            return is_on_time(condition, new)
        case KeyOf(keys=keys):
            return not is_blank(new) and (keys is None or any(same(key, new) for key in keys))
        case File():
            return is_file(condition, new)
        case Inside(language, path, conditions):
            earlier = next(iter(parts(language, old, path)), None)
            # An app may leave out a member that is empty.
            found = parts(language, new, path) or ([None] if language == "json" else [])
            return any(all(holds(inner, earlier, part) for inner in conditions) for part in found)


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """RE2 takes time in proportion to the text, whatever the pattern. Raises `ValueError` with the cause."""
    import re2

    options = re2.Options()
    options.log_errors, options.dot_nl = False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _spaced(value: object) -> str:
    return " ".join(normal(as_text(value)).split())


def _is_near(near: Near, value: object) -> bool:
    if (wanted := number(near.value)) is not None:
        found = None if isinstance(value, bool) else number(value)
        return found is not None and abs(found - wanted) <= (number(near.tolerance) or 0)
    times = [one.replace(tzinfo=one.tzinfo or UTC) for one in (moment(near.value), moment(value)) if one]
    return len(times) == 2 and abs((times[0] - times[1]).total_seconds()) <= near.tolerance


def is_file(file: File, value: object) -> bool:
    """A store gives bytes as text if it can, and otherwise as `sha256:` and their digest."""
    if not isinstance(value, str):
        return False
    if value.removeprefix("sha256:").lower() in file.hashes:
        return True
    contents = [value.encode(errors="replace")]
    with suppress(ValueError):
        contents.append(base64.b64decode(value.rpartition(";base64,")[2]))
    return file.hashes[0] in map(digest_bytes, contents)


def stray_members(conditions: tuple[Condition, ...], old: object, new: object) -> list[tuple[Place, object, object]]:
    """The members of a JSON document that an update changed though no condition names them, with both values."""
    if json_document(old) is None or not (named := list(named_places(conditions))):
        return []
    before, after = dict(leaves(old)), dict(leaves(new))
    changed = ((place, before.get(place), after.get(place)) for place in before | after)
    return [
        (place, one, other)
        for place, one, other in changed
        if not (one == other or retyped(one, other) or respelled(str(place[-1]), one, other))
        and not is_named(place, named)
    ]


def named_places(conditions: Iterable[Condition]) -> Iterator[list[str]]:
    """The parts of a JSON document that may change. Below a wildcard, all may."""
    for condition in conditions:
        if _is_member(condition) and isinstance(condition, Inside):
            path = list(takewhile(lambda step: step != EVERY, whole := steps(condition.path)))
            goes_on = path == whole and all(map(_is_member, condition.conditions))
            yield from (path + rest for rest in (named_places(condition.conditions) if goes_on else [[]]))


def is_named(place: Place, named: Iterable[list[str]]) -> bool:
    return any(all(str(step) == name for step, name in zip(place, path, strict=False)) for path in named)


def _is_member(condition: Condition) -> bool:
    return isinstance(condition, Inside) and condition.language == "json"


def flattened(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """The conditions, and those inside them."""
    for condition in conditions:
        yield condition
        if isinstance(condition, Inside):
            yield from flattened(condition.conditions)


def stated_values(conditions: Iterable[Condition]) -> list[object]:
    """What the conditions spell out."""
    stating = (one for one in flattened(conditions) if isinstance(one, Equals | Near | Contains))
    return [one.text if isinstance(one, Contains) else one.value for one in stating]
