"""Reading the TOML that users write, so that a mistake in it is named by its key."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError, nearest
from readproof.common.files import MIB, read_text

T = TypeVar("T")

MAX_TOML_BYTES = 16 * MIB
_WORDS = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_WORDS |= {"array": "a list", "object": "a table"}


def read_toml(file: Path) -> dict[str, Any]:
    return parse_toml(read_text(file, MAX_TOML_BYTES), str(file))


def parse_toml(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: {error}{_odd_character(text, error)}") from None
    except RecursionError:
        raise InputError(f"{file} is nested too deeply") from None


def _odd_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Pasted text brings no-break spaces and curly quotes, which look right in an editor."""
    # Before Python 3.14, only the message has the place.
    if place := re.search(r"line (\d+), column (\d+)\)$", str(error)):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f"; the character there is a {unicodedata.name(found, ascii(found)).lower()}"
    return ""


def section(written: object, kind: type[T], place: str) -> T:
    """`place` is how the error names it, such as `e.toml: app`."""
    if isinstance(written, dict) and isinstance(kind, type) and issubclass(kind, Struct):
        known = [field.encode_name for field in msgspec.structs.fields(kind)]
        written = {key.replace("-", "_"): value for key, value in written.items()}
        for key in written:
            if key not in known:
                hint = nearest(key, known) or f"; the keys are {', '.join(known)}"
                raise InputError(f"{place}: unknown key {key!r}{hint}")
    try:
        return msgspec.convert(written, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        cause = re.sub(r"Object missing required field `(\w+)`", r"it needs the key \1", cause)
        cause = re.sub(r"`([^`]*)`", lambda found: _in_words(found[1]), cause)
        raise InputError(f"{place}{path.rstrip('`')}: {cause[0].lower()}{cause[1:]}") from None


def _in_words(types: str) -> str:
    return " or ".join(_WORDS.get(name, name) for name in types.removesuffix(" | null").split(" | "))


def one_or_many(written: object) -> list[Any]:
    """`[store]` and `[[store]]` mean the same."""
    return written if isinstance(written, list) else [] if written is None else [written]


def the_one_of(written: Struct, keys: tuple[str, ...], place: str) -> str:
    given = [key for key in keys if getattr(written, key) is not None]
    if len(given) != 1:
        instead = f", not {' and '.join(given)}" if given else ""
        raise InputError(f"{place}: give exactly one of {', '.join(keys)}{instead}")
    return given[0]
