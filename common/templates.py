"""`{name}` in a task, a script or a guard stands for a parameter, and `{{` and `}}` for a brace."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar

from readproof.common.errors import InputError, nearest

T = TypeVar("T")

# A shorter value is too likely to stand in a label by chance.
_SHORTEST_PARAMETER = 3
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
# In a regular expression, these braces are its own: a count, an escaped one, and those of `\p{Greek}` or `\x{e9}`.
_PATTERN_FIELD = re.compile(r"\\[pPx]\{\w+\}|\\.|\{\d+(?:,\d*)?\}|\{\{\d+(?:,\d*)?\}\}|\{([^{}]*)\}")


def fill_text(template: str, parameters: Mapping[str, object], place: str) -> str:
    """In one pass, so that braces in a parameter's value stay text."""

    def filled(field: re.Match[str]) -> str:
        found = field[0][0] if field[1] is None else _parameter(field[1], parameters, place)
        return "" if found is None else str(found).lower() if isinstance(found, bool) else str(found)

    return _FIELD.sub(filled, template)


def fill_value(template: T | str, parameters: Mapping[str, T], place: str) -> T | str:
    """A template that is one parameter and nothing else keeps that parameter's type."""
    if not isinstance(template, str):
        return template
    if (whole := _FIELD.fullmatch(template)) and whole[1] is not None:
        return _parameter(whole[1], parameters, place)
    return fill_text(template, parameters, place)


def fill_pattern(template: str, parameters: Mapping[str, object], place: str) -> str:
    """A parameter's value stays text in a regular expression. A count means the same with its braces doubled."""

    def filled(field: re.Match[str]) -> str:
        if field[1] is None:
            return field[0][1:-1] if field[0].startswith("{{") else field[0]
        return re.escape(fill_text(field[0], parameters, place))

    return _PATTERN_FIELD.sub(filled, template)


def unfilled(text: str, parameters: Mapping[str, object]) -> str:
    """The template that gives this text, with a name wherever one of the parameters' values stands."""
    names = {str(value): name for name, value in parameters.items() if len(str(value or "")) >= _SHORTEST_PARAMETER}
    values = (rf"(?<!\w){re.escape(value)}(?!\w)" for value in sorted(names, key=len, reverse=True))
    return re.sub("|".join([*values, "[{}]"]), lambda m: f"{{{names[m[0]]}}}" if m[0] in names else m[0] * 2, text)


def names_in(written: object) -> Iterator[str]:
    """The parameters that a template refers to, or the templates in a list or a table."""
    if isinstance(written, str):
        yield from filter(None, _FIELD.findall(written))
    elif isinstance(written, list | dict):
        for key, item in written.items() if isinstance(written, dict) else enumerate(written):
            is_pattern = key == "pattern" and isinstance(item, str)
            yield from filter(None, _PATTERN_FIELD.findall(item)) if is_pattern else names_in(item)


def resolve(name: str, known: Collection[str]) -> str | None:
    """The name itself, or the only one that differs as a spreadsheet's heading would: `Due Date` for `due_date`."""
    if name in known:
        return name
    alike = [other for other in known if _plain(other) == _plain(name) != ""]
    return alike[0] if len(alike) == 1 else None


def missing_hint(name: str, known: Collection[str]) -> str:
    """The end of the error for a name that `resolve` does not find."""
    listed = nearest(name, known) or f"; there are {', '.join(map(repr, known)) or 'none'}"
    return (
        f"{listed}. If the braces are part of the text, double each brace, so that it is written twice: {{{{{name}}}}}"
    )


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def _parameter(name: str, parameters: Mapping[str, T], place: str) -> T:
    if (found := resolve(name, parameters)) is None:
        raise InputError(f"{place}: there is no parameter {name!r}{missing_hint(name, parameters)}")
    return parameters[found]
