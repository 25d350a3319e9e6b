"""`[[database]]`: the database servers that readproof runs for an app."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from readproof.common.errors import InputError, nearest
from readproof.orchestrator.config.toml import one_or_many, section
from readproof.workers.sandbox.databases.servers import SERVER_KINDS
from readproof.workers.sandbox.databases.spec import PARTS, DatabaseSpec, prefixes

# The keys of `[app]` with which it runs where a server on this machine's loopback is out of its reach.
_ELSEWHERE = {
    "image": "an image's container has no network; run the app as a command, or with its database as a Compose project",
    "packages": "their container has no network; leave `packages` out",
    "compose": "make the database a service of the Compose project",
    "url": "a server that is already running has a database of its own, which [[store]] url can read",
}
_OTHER_NAMES = {"postgres": "postgresql", "mysql": "mariadb"}


def parse_databases(written: dict[str, Any], file: Path) -> tuple[DatabaseSpec, ...]:
    tables = one_or_many(written.get("database"))
    places = [
        f"{file}: database {number}" if len(tables) > 1 else f"{file}: database" for number, _ in enumerate(tables, 1)
    ]
    databases = tuple(_database(table, place, file) for table, place in zip(tables, places, strict=True))
    if databases and (key := next((key for key in _ELSEWHERE if written["app"].get(key)), None)):
        raise InputError(f"{file}: [[database]] cannot be used with app.{key}: {_ELSEWHERE[key]}")
    if len({database.name for database in databases}) < len(databases):
        raise InputError(f"{file}: give each [[database]] a `name` of its own")
    _check_placeholders(f"{written['app']} {written.get('store')}", databases, file)
    return databases


def _database(written: object, place: str, file: Path) -> DatabaseSpec:
    if isinstance(written, dict) and isinstance(kind := written.get("kind"), str) and kind not in SERVER_KINDS:
        hint = nearest(_OTHER_NAMES.get(kind.lower(), kind.lower()), SERVER_KINDS)
        raise InputError(f"{place}.kind must be {' or '.join(SERVER_KINDS)}, not {kind!r}{hint}")
    database = section(written, DatabaseSpec, place)
    if database.programs:
        return replace(database, programs=str((file.parent / Path(database.programs).expanduser()).absolute()))
    return database


def _check_placeholders(text: str, databases: tuple[DatabaseSpec, ...], file: Path) -> None:
    """Unknown braces stay in a command as they are, so the app would fail with a message about something else."""
    known = [prefix + part for prefix in prefixes(databases) for part in PARTS]
    for name in re.findall(r"(?<![${])\{(database_\w+)\}", text):
        if not databases and name == "database_url":
            raise InputError(f'{file}: {{{name}}} needs a [[database]], with kind = "postgresql" or "mariadb"')
        if databases and name not in known:
            raise InputError(f"{file}: there is no placeholder {{{name}}}{nearest(name, known)}")
