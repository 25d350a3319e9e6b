"""How an experiment file writes the conditions of an expected value, such as `{ contains = "{note}" }`."""

import datetime
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, NoReturn
from zoneinfo import available_timezones

from msgspec import Meta, Struct
from msgspec.structs import replace

from readproof.common.errors import InputError, nearest
from readproof.common.templates import fill_pattern, fill_text, fill_value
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
from readproof.journal.snapshot import storable
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.config.toml import one_or_many, section
from readproof.orchestrator.config.uploads import hashes_of
from readproof.scorer.judging.values.clock import moment
from readproof.scorer.judging.values.conditions import compiled
from readproof.scorer.judging.values.documents import EVERY, elements, parse_html, split_path, steps
from readproof.scorer.judging.values.spellings import number

MAX_DEPTH = 20
_MOST_DAYS = 100 * 366
_MOST_TOLERANCE = 10**15


class _Section(Struct, frozen=True):
    """An expected value that is written as a table."""

    equals: Any = None
    tolerance: int | float | str | None = None
    contains: str | int | Annotated[list[str | int], Meta(min_length=1)] | None = None
    pattern: str | None = None
    filled: bool | None = None
    any: bool | None = None
    now: bool | None = None
    today: bool | None = None
    days: int | str | None = None
    timezone: str | None = None
    format: str | None = None
    key_of: str | None = None
    column: str | None = None
    file: str | None = None
    json: Annotated[dict[str, Any], Meta(min_length=1)] | None = None
    html: Any = None
    # It is for a whole column, and is here to be named in errors.
    add: Any = None


_KEYS = {*_Section.__struct_fields__}
# Each key that only qualifies another, with those that it can.
_QUALIFIERS = {"tolerance": ("equals", "now", "today"), "column": ("key_of",)}
_QUALIFIERS |= dict.fromkeys(("days", "timezone", "format"), ("now", "today"))


@dataclass(frozen=True)
class ConditionReader:
    """The reader of one case's conditions. `inserts` has each insert's place in `expect`, its table and its name."""

    parameters: Parameters
    files: Mapping[str, Path]
    inserts: Sequence[tuple[int, str, str | None]]

    def read(self, written: object, place: str, depth: int = 0) -> tuple[Condition, ...]:
        if depth > MAX_DEPTH:
            raise InputError(f"{place} is nested more than {MAX_DEPTH} deep")
        if not isinstance(written, dict):
            return (Equals(self._filled(written, place, depth)),)
        given = section(written, _Section, place)
        for key in ("filled", "any", "now", "today"):
            if getattr(given, key) is False:
                raise InputError(f'{place}: `{key}` can only be true; for an empty value, write ""')
        for key, qualified in _QUALIFIERS.items():
            if getattr(given, key) is not None and all(getattr(given, other) is None for other in qualified):
                raise InputError(f"{place}: `{key}` goes with {' or '.join(f'`{other}`' for other in qualified)}")
        if given.add is not None:
            raise InputError(f"{place}: `add` is for a whole column of an update, and stands alone")
        if not (conditions := tuple(self._conditions(given, place, depth))):
            raise InputError(f"{place}: say what is expected, with a key such as contains, pattern, json or now")
        return conditions

    def _conditions(self, given: _Section, place: str, depth: int) -> Iterator[Condition]:
        if given.equals is not None:
            value = self._filled(given.equals, place, depth)
            yield Equals(value) if given.tolerance is None else self._near(value, given.tolerance, place)
        for template in one_or_many(given.contains):
            if not (text := fill_text(str(template), self.parameters, place)).strip():
                raise InputError(f"{place}: `contains` has no text, so every value would pass")
            yield Contains(text)
        if given.pattern is not None:
            yield self._pattern(given.pattern, place)
        yield from [Filled()] if given.filled else []
        yield from [Anything()] if given.any else []
        yield from [self._clock("now", given, place)] if given.now else []
        yield from [self._clock("today", given, place)] if given.today else []
        if given.key_of is not None:
            yield self._key_of(given.key_of, given.column or "", place)
        if given.file is not None:
            yield self._file(given.file, place)
        yield from self._members(given.json or {}, f"{place}.json", depth + 1)
        if given.html is not None:
            yield from self._elements(given.html, f"{place}.html", depth + 1)

    def _filled(self, written: object, place: str, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise InputError(f"{place} is nested more than {MAX_DEPTH} deep")
        if isinstance(written, list):
            return [self._filled(item, place, depth + 1) for item in written]
        if isinstance(written, dict):
            return {name: self._filled(item, place, depth + 1) for name, item in written.items()}
        scalar: Any = str(written) if isinstance(written, datetime.date | datetime.time) else written
        return storable(fill_value(scalar, self.parameters, place))

    def _number(self, template: int | float | str, key: str, least: int, most: int, place: str) -> int | float:
        given = fill_value(template, self.parameters, place)
        amount = None if isinstance(given, bool) else number(given)
        if amount is None or not math.isfinite(amount) or not least <= amount <= most:
            raise InputError(f"{place}: `{key}` needs a number from {least:,} to {most:,}, not {given!r}")
        return int(amount) if amount == int(amount) else float(amount)

    def _near(self, value: Any, tolerance: int | float | str, place: str) -> Near:
        if isinstance(value, bool) or (number(value) is None and moment(value) is None):
            raise InputError(f"{place}: `tolerance` is for a number or a time, not for {value!r}")
        return Near(value, self._number(tolerance, "tolerance", 0, _MOST_TOLERANCE, place))

    def _pattern(self, template: str, place: str) -> Pattern:
        try:
            compiled(pattern := fill_pattern(template, self.parameters, place))
        except ValueError as error:
            raise InputError(
                f"{place}: `pattern` cannot be read ({error}); it is in RE2's syntax, "
                "which has no backreferences and no lookaround"
            ) from None
        return Pattern(pattern)

    def _clock(self, unit: Literal["now", "today"], given: _Section, place: str) -> Clock:
        plain = Clock(unit)
        zone = fill_text(given.timezone or plain.timezone, self.parameters, place)
        if zone not in (plain.timezone, ANY_ZONE) and zone not in (zones := _zones()):
            hint = nearest(zone, zones) or f'; give a name such as "Europe/Berlin", or "{ANY_ZONE}"'
            raise InputError(f"{place}: there is no time zone {zone!r}{hint}")
        days = self._number(given.days or 0, "days", -_MOST_DAYS, _MOST_DAYS, place)
        if not isinstance(days, int):
            raise InputError(f"{place}: `days` needs a whole number, not {days}")
        sample = datetime.datetime(2031, 12, 25, tzinfo=datetime.UTC)
        if given.format and (moment(sample.strftime(given.format), given.format) or sample.min).date() != sample.date():
            raise InputError(f'{place}: `format` must spell a whole date, as "%d.%m.%Y" does')
        slack = plain.tolerance if given.tolerance is None else given.tolerance
        return Clock(
            unit, days, self._number(slack, "tolerance", 0, _MOST_DAYS * 86_400, place), zone, given.format or ""
        )

    def _key_of(self, name: str, column: str, place: str) -> KeyOf:
        found = [one for one in self.inserts if one[2] == name] or [one for one in self.inserts if one[1] == name]
        if len(found) > 1:
            raise InputError(
                f"{place}: `key_of` fits {len(found)} expected inserts; give the one that is meant a name of its own, "
                'as in name = "first", and write key_of = "first"'
            )
        if not found:
            _refuse(f"{place}: `key_of` names no expected insert", name, [n or table for _, table, n in self.inserts])
        return KeyOf(found[0][0], found[0][1], column)

    def _file(self, template: str, place: str) -> Condition:
        """A row that names no file expects none."""
        if not (name := PurePath(fill_text(template, self.parameters, place)).name):
            return Equals("")
        if name not in self.files:
            _refuse(f"{place}: `file` names none of the task's `files`", name, list(self.files))
        return File(name, hashes_of(self.files[name]))

    def _members(self, written: dict[str, Any], place: str, depth: int) -> Iterator[Inside]:
        for path, wanted in written.items():
            here = f"{place}.{path}"
            # As TOML reads `address.city = "Bonn"`.
            goes_on = isinstance(wanted, dict) and not {key.replace("-", "_") for key in wanted} <= _KEYS
            conditions = self.read({"json": wanted} if goes_on else wanted, here, depth)
            path = fill_text(path, self.parameters, here)
            if goes_on and EVERY not in steps(path):
                yield from (replace(one, path=f"{path}.{one.path}") for one in conditions if isinstance(one, Inside))
            else:
                yield Inside("json", path, conditions)

    def _elements(self, written: object, place: str, depth: int) -> Iterator[Inside]:
        """A key that names a condition is about the whole text, and any other is a CSS selector."""
        if written == {}:
            raise InputError(f"{place}: give the text that is expected, or CSS selectors with theirs")
        if not isinstance(written, dict):
            written = {"equals": written}
        if whole := {key: wanted for key, wanted in written.items() if key.replace("-", "_") in _KEYS}:
            yield Inside("html", "", self._spaced(self.read(whole, place, depth)))
        for key in (key for key in written if key not in whole):
            path = fill_text(key, self.parameters, place)
            _check_selector(path, place)
            yield Inside("html", path, self._spaced(self.read(written[key], f"{place}.{key}", depth)))

    def _spaced(self, conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
        """In HTML, any run of white space is one space."""
        return tuple(
            Equals(" ".join(one.value.split())) if isinstance(one, Equals) and isinstance(one.value, str) else one
            for one in conditions
        )


_zones = cache(available_timezones)


@cache
def _check_selector(path: str, place: str) -> None:
    from soupsieve import SelectorSyntaxError

    try:
        elements(parse_html(""), split_path(path)[0])
    except (SelectorSyntaxError, NotImplementedError) as error:
        raise InputError(f"{place}: {path!r} is no CSS selector: {str(error).splitlines()[0]}") from None


def _refuse(message: str, name: str, known: list[str]) -> NoReturn:
    hint = nearest(name, known) or f"; there are {', '.join(known) or 'none'}"
    raise InputError(f"{message}: {name!r}{hint}")
