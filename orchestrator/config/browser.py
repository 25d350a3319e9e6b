"""`[browser]`, and the origins that `[app] allow` opens to it."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

import msgspec
from msgspec import Meta, Struct

from readproof.common.errors import InputError, nearest
from readproof.orchestrator.config.toml import one_or_many, section
from readproof.workers.drivers.browser.spec import BrowserSpec

_Pixels = Annotated[int, Meta(ge=200, le=8_000)]
_ORIGIN = re.compile(r"(https?|wss?)://((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:(\d{1,5}))?")
_DISPLAY_VARIABLES = ("DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY")


class _Size(Struct, frozen=True):
    """A viewport written as a table."""

    width: _Pixels
    height: _Pixels


class _BrowserSection(Struct, frozen=True):
    """`[browser]` as it is written."""

    viewport: tuple[int, int] | dict[str, int] | str | None = None
    locale: str | None = None
    timezone: str | None = None


def parse_browser(written: dict[str, Any], file: Path) -> BrowserSpec:
    place, table, plain = f"{file}: browser", written.get("browser", {}), BrowserSpec()
    if isinstance(table, dict):
        table = {re.sub("time[-_]zone", "timezone", key): value for key, value in table.items()}
    browser = section(table, _BrowserSection, place)
    locale = plain.locale if browser.locale is None else browser.locale.replace("_", "-")
    if not re.fullmatch(r"[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}", locale):
        raise InputError(f'{place}.locale cannot be {browser.locale!r}: give a language tag such as "de-DE"')
    if browser.timezone is not None and browser.timezone not in (zones := available_timezones()):
        hint = nearest(browser.timezone, zones) or '; give a name such as "Europe/Berlin"'
        raise InputError(f"{place}.timezone: there is no time zone {browser.timezone!r}{hint}")
    allowed = one_or_many(written.get("app", {}).get("allow"))
    return BrowserSpec(
        viewport=plain.viewport if browser.viewport is None else _viewport(browser.viewport, f"{place}.viewport"),
        locale=locale,
        timezone=browser.timezone or plain.timezone,
        allow=tuple(_origin(origin, f"{file}: app.allow") for origin in allowed),
    )


def users_display() -> dict[str, str]:
    """The variables with which a browser opens its window on the user's screen."""
    return {name: os.environ[name] for name in _DISPLAY_VARIABLES if name in os.environ}


def has_display() -> bool:
    return sys.platform != "linux" or bool(users_display().keys() & {"DISPLAY", "WAYLAND_DISPLAY"})


def _viewport(written: tuple[int, int] | dict[str, int] | str, place: str) -> tuple[int, int]:
    if isinstance(written, str):
        if not (found := re.fullmatch(r"(\d{1,9}) ?[x\u00d7] ?(\d{1,9})", written)):
            raise InputError(f"{place} cannot be {written!r}: give the width and the height, as in [1280, 720]")
        written = (int(found[1]), int(found[2]))
    sides = written if isinstance(written, dict) else dict(zip(_Size.__struct_fields__, written, strict=True))
    width, height = msgspec.structs.astuple(section(sides, _Size, place))
    return width, height


def _origin(written: str, place: str) -> str:
    # It is not quoted back, since a wrong one may hold a password.
    found = _ORIGIN.fullmatch(origin := written.strip().lower().removesuffix("/"))
    if not found or not 0 < int(found[6] or 1) < 65536:
        raise InputError(
            f'{place}: give each origin with no path, as in "https://cdn.example.com" or "https://*.example.com"'
        )
    return origin
