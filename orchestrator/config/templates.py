"""`{name}` in a task or a script stands for a parameter, and `{{` and `}}` for a brace."""

import re
from collections.abc import Mapping

from readproof.common.errors import InputError, nearest
from readproof.journal.case import Scalar

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


def fill_text(template: str, parameters: Mapping[str, Scalar], place: str) -> str:
    """In one pass, so that braces in a parameter's value stay text."""

    def filled(field: re.Match[str]) -> str:
        found = field[0][0] if field[1] is None else _parameter(field[1], parameters, place)
        return "" if found is None else str(found).lower() if isinstance(found, bool) else str(found)

    return _FIELD.sub(filled, template)


def fill_value(template: Scalar, parameters: Mapping[str, Scalar], place: str) -> Scalar:
    """A template that is one parameter and nothing else keeps that parameter's type."""
    if not isinstance(template, str):
        return template
    if (whole := _FIELD.fullmatch(template)) and whole[1] is not None:
        return _parameter(whole[1], parameters, place)
    return fill_text(template, parameters, place)


def _parameter(name: str, parameters: Mapping[str, Scalar], place: str) -> Scalar:
    if name not in parameters:
        hint = nearest(name, parameters) or f"; there are {', '.join(map(repr, parameters)) or 'none'}"
        raise InputError(f"{place}: there is no parameter {name!r}{hint}. A brace itself is written twice")
    return parameters[name]
