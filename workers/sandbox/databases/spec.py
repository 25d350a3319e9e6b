"""The definition of a database that readproof runs, and the placeholders that lead to it."""

import secrets
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from readproof.common.secrets import DATABASE_DIGITS, DATABASE_PASSWORD, Secrets
from readproof.scorer.stores.address import Address

PARTS = ("url", "host", "port", "user", "password", "name")

_Name = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
_Setting = Annotated[str, Meta(pattern=r"^[A-Za-z][\w.-]*$")]


class DatabaseSpec(Struct, frozen=True, omit_defaults=True):
    """One `[[database]]`. docs/databases.md explains its keys."""

    kind: Literal["postgresql", "mariadb"]
    name: _Name = "app"
    user: _Name = "app"
    programs: str | None = None
    settings: dict[_Setting, str | int | float | bool] = {}


def database_secrets(databases: Sequence[DatabaseSpec]) -> dict[str, str]:
    return {DATABASE_PASSWORD: secrets.token_hex(8)} if databases else {}


def new_password(known: Secrets) -> str:
    """Whatever hides secrets hides it, yet an agent that is given them cannot tell it. It needs no quoting."""
    return known.values.get(DATABASE_PASSWORD, "") + secrets.token_hex(DATABASE_DIGITS // 2)


def prefixes(databases: Sequence[DatabaseSpec]) -> dict[str, int]:
    """How the placeholders of each database start. The first one's need no name."""
    named = {f"database_{database.name}_": number for number, database in enumerate(databases)}
    return {"database_": 0} | named if databases else {}


def placeholders(databases: Sequence[DatabaseSpec], addresses: Sequence[Address]) -> dict[str, str]:
    values: dict[str, str] = {}
    for prefix, number in prefixes(databases).items():
        at = addresses[number]
        url = f"{at.dialect}://{at.user}:{at.password}@{at.host}:{at.port}/{at.name}"
        parts = (url, at.host, str(at.port), at.user, at.password, at.name)
        values |= {prefix + part: value for part, value in zip(PARTS, parts, strict=True)}
    return values
