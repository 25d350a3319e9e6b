"""Wrong values for a column that has conditions, with which an audit tests them."""

import copy
import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from readproof.common.digests import digest_bytes
from readproof.journal.conditions import Anything, Clock, Condition, Contains, File, Filled, Inside, KeyOf, Near
from readproof.scorer.judging.values.clock import moment
from readproof.scorer.judging.values.conditions import as_text, holds, is_named, named_places
from readproof.scorer.judging.values.documents import (
    Place,
    elements,
    json_document,
    json_parts,
    leaves,
    parse_html,
    parts,
    path_of,
    split_path,
)
from readproof.scorer.judging.values.spellings import number
from readproof.scorer.judging.values.wording import part_in_words

# Of several kinds of character, so that only a pattern that takes anything takes it.
_UNRELATED = "~ Unrelated, 0 ~"


def violations(conditions: tuple[Condition, ...], old: object, value: object) -> Iterator[tuple[str, object]]:
    """Wrong versions of a right value, each with words that follow the name of its column."""
    for condition in conditions:
        yield from _of_condition(condition, value)
    if named := list(named_places(conditions)):
        others = (place for place, _ in leaves(old) if not is_named(place, named))
        if place := next((place for place in others if place in dict(leaves(value))), None):
            yield f"has its {path_of(place)} changed too", _with_member(value, place, _UNRELATED)


def _of_condition(condition: Condition, value: object) -> Iterator[tuple[str, object]]:
    match condition:
        case Anything():
            return
        case Inside():
            yield from _of_part(condition, value)
        case Filled():
            yield "is empty", None
        case Contains(text):
            rest = as_text(value).replace(text.strip(), "")
            yield "lacks the text that it should contain", _UNRELATED if holds(condition, None, rest) else rest
        case Near(wanted, tolerance) if (amount := number(wanted)) is not None:
            yield "is just beyond its tolerance", float(amount) + 1.01 * tolerance + 1e-6
            if amount:
                yield "is ten times what it should be", float(amount) * 10
        case Near() | Clock():
            form = condition.format if isinstance(condition, Clock) else ""
            for words, days in (("early", -3), ("late", 3)) if (found := moment(value, form)) else ():
                assert found
                moved = found + timedelta(days)
                yield f"is three days {words}", moved.strftime(form) if form else moved.isoformat()
        case KeyOf():
            yield "points at another row", value - 1 if isinstance(value, int) else f"{value}0"
        case File():
            yield "holds another file", f"sha256:{digest_bytes(as_text(value).encode() + b'.')}"
        case _:
            yield "holds an unrelated text", _UNRELATED


def _of_part(inside: Inside, value: object) -> Iterator[tuple[str, object]]:
    found = parts(inside.language, value, inside.path)
    right = next((part for part in found if all(holds(one, None, part) for one in inside.conditions)), None)
    for words, wrong in violations(inside.conditions, None, right) if found else ():
        edited = value
        if inside.language == "html":
            edited = _with_element(value, inside.path, as_text(wrong))
        else:
            for place, _ in json_parts(value, inside.path):
                edited = _with_member(edited, place, wrong)
        yield f"at {part_in_words(inside)} {words}", edited


def _with_member(value: object, place: Place, member: object) -> object:
    if not place:
        return member
    document: Any = copy.copy(json_document(value))
    document[place[0]] = _with_member(document[place[0]], place[1:], member)
    return json.dumps(document) if isinstance(value, str) else document


def _with_element(value: object, path: str, text: str) -> str:
    page, (selector, attribute) = parse_html(value), split_path(path)
    for element in elements(page, selector):
        if attribute:
            element[attribute] = text
        else:
            element.string = text
    return str(page)
