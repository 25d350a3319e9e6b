"""The parts of a value that is a JSON or an HTML document."""

import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

# The members and positions that lead to a part of a JSON document.
Place = tuple[str | int, ...]

EVERY = "*"
_ATTRIBUTE = re.compile(r"(.*?)(?:@([\w:-]+))?", re.S)
# The elements that a browser sets apart from the text around them.
_BLOCKS = (
    "address article aside blockquote br caption dd details div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6 "
    "header hr li main nav ol option p pre section summary table td th tr ul"
).split()


def parts(language: str, value: object, path: str) -> list[object]:
    """What a path picks in a document."""
    if language == "json":
        return [part for _, part in json_parts(value, path)]
    selector, attribute = split_path(path)
    found = elements(parse_html(value), selector)
    if attribute:
        return [element[attribute] for element in found if element.has_attr(attribute)]
    return [" ".join(element.get_text().split()) for element in found]


def json_document(value: object) -> dict[str, Any] | list[Any] | None:
    """An object or an array, which may be stored as text."""
    try:
        document = msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return document if isinstance(document, dict | list) else None


def steps(path: str) -> list[str]:
    """Dots separate them, unless a backslash comes first."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", path)]


def json_parts(value: object, path: str) -> list[tuple[Place, object]]:
    """A member that is itself JSON text is looked into as well."""
    found: list[tuple[Place, object]] = [((), value)]
    for step in steps(path):
        found = [
            ((*place, name), member)
            for place, part in found
            for name, member in members(part)
            if step in (EVERY, str(name))
        ]
    return found


def members(value: object) -> list[tuple[str | int, object]]:
    document = json_document(value)
    return list(document.items() if isinstance(document, dict) else enumerate(document or ()))


def leaves(value: object) -> Iterator[tuple[Place, object]]:
    """Every part of a JSON document that has no members, in order."""
    waiting: list[tuple[Place, object]] = [((name,), member) for name, member in reversed(members(value))]
    while waiting:
        place, part = waiting.pop()
        if json_document(part) is None:
            yield place, part
        waiting += [((*place, name), member) for name, member in reversed(members(part))]


def path_of(place: Place) -> str:
    return ".".join(str(step).replace(".", "\\.") for step in place)


def split_path(path: str) -> tuple[str, str]:
    """The CSS selector and the attribute in a path such as `a.source@href`. Either may be empty."""
    found = _ATTRIBUTE.fullmatch(path.strip())
    assert found
    return found[1], (found[2] or "").lower()


def parse_html(value: object) -> "BeautifulSoup":
    # Imported here, since few experiments need it and every command would wait for it.
    from bs4 import BeautifulSoup, ParserRejectedMarkup

    # It warns of a text that looks like a file's name, or like XML.
    with warnings.catch_warnings(action="ignore"):
        try:
            page = BeautifulSoup(value if isinstance(value, str) else "", "html.parser", multi_valued_attributes=None)
        except (ParserRejectedMarkup, ValueError):
            # An agent can type anything, and must get a verdict for it.
            page = BeautifulSoup("", "html.parser")
    for block in page.find_all(_BLOCKS):
        block.insert(0, " ")
        block.append(" ")
    return page


def elements(page: "BeautifulSoup", selector: str) -> "list[Tag]":
    return list(page.select(selector)) if selector else [page]
