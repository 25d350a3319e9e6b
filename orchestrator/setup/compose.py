"""The draft for a Compose project, from its file as it is written. That needs neither Docker nor its variables."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from readproof.common.errors import InputError, describe
from readproof.common.files import read_text
from readproof.orchestrator.audit.advice import line
from readproof.orchestrator.config.compose import NOT_WEB
from readproof.orchestrator.setup.folders import AppDraft, relative, sqlite_files

_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_DIGITS = re.compile(r"(\d+)(/tcp)?$")
_TOOLS = re.compile("adminer|phpmyadmin|pgadmin|mail|exporter|flower")


def compose_file(project: Path) -> Path | None:
    return next((path for name in _NAMES if (path := project / name).is_file()), None)


def compose_draft(file: Path, folder: Path) -> AppDraft:
    try:
        # This loader reads every value as text, and takes any tag, such as Compose's own !reset.
        document = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split()) or describe(error)}") from None
    written = document.get("services") if isinstance(document, dict) else None
    if not isinstance(written, dict) or not written:
        raise InputError(f"{file} has no services")
    services = {name: _merged(service) for name, service in written.items()}
    draft = AppDraft("a Compose project", ["[app]", line(["compose"], relative(file, folder))])

    ports = [(name, port) for name, service in services.items() for port in _ports(service) if port not in NOT_WEB]
    ports.sort(key=lambda found: bool(_TOOLS.search(f"{found[0]} {services[found[0]].get('image')}")))
    if ports:
        draft.lines += [line(["service"], ports[0][0]), line(["port"], ports[0][1])]
    else:
        draft.lines += ['# service = "web"', "# port = 8000"]
    if len(ports) != 1:
        draft.notes.append("Check app.service and app.port, which say what serves the pages.")

    stores = [store for name, service in services.items() for store in _stores(name, service, file.parent)]
    for store in dict.fromkeys(stores) or ['# sqlite = "web:/data/app.db"']:
        draft.lines += ["", "[[store]]", store]
    if not stores:
        draft.notes.append("No database was recognised. Say in [[store]] where the records are.")
    return draft


def _merged(written: object) -> dict[str, Any]:
    """With what YAML's `<<` brings in."""
    if not isinstance(written, dict):
        return {}
    bases = written.get("<<", [])
    inherited = [base for base in (bases if isinstance(bases, list) else [bases]) if isinstance(base, dict)]
    return {key: value for part in (*inherited[::-1], written) for key, value in part.items() if key != "<<"}


def _entries(service: dict[str, Any], key: str) -> list[Any]:
    return entries if isinstance(entries := service.get(key), list) else []


def _ports(service: dict[str, Any]) -> list[int]:
    texts = (entry.get("target", "") if isinstance(entry, dict) else entry for entry in _entries(service, "ports"))
    return list(dict.fromkeys(int(found[1]) for text in texts if (found := _DIGITS.search(str(text)))))


def _stores(name: str, service: dict[str, Any], folder: Path) -> Iterator[str]:
    """A URL names the service's own variables, so that no password is copied into the file."""
    given = dict.fromkeys(str(entry).partition("=")[0] for entry in _entries(service, "environment"))
    variables = [*(given or _merged(service.get("environment"))), *_in_env_files(service, folder)]

    def one_of(*names: str, default: str = "") -> str:
        return next((f"{{{variable}}}" for variable in names if variable in variables), default)

    hints = f"{service.get('image', '')} {name}".lower()
    is_server = not set(_ports(service)) - set(NOT_WEB) and not _TOOLS.search(hints)
    if is_server and (re.search("postg|pgvector|timescale", hints) or (name == "db" and one_of("POSTGRES_PASSWORD"))):
        user, password = one_of("POSTGRES_USER", default="postgres"), one_of("POSTGRES_PASSWORD")
        login = f"{user}:{password}" if password else user
        yield line(["url"], f"postgresql://{login}@{name}/{one_of('POSTGRES_DB', default=user)}")
    elif is_server and re.search("mysql|mariadb|percona", hints):
        user, password, root, database = (
            one_of(f"MARIADB_{part}", f"MYSQL_{part}") for part in ("USER", "PASSWORD", "ROOT_PASSWORD", "DATABASE")
        )
        login = f"{user}:{password}" if user and password else f"root:{root}".removesuffix(":")
        yield line(["url"], f"mysql://{login}@{name}/{database or 'app'}")
    for entry in _entries(service, "volumes"):
        parts = (entry.get("source"), entry.get("target")) if isinstance(entry, dict) else str(entry).split(":")
        if len(parts) > 1 and str(parts[0]).startswith(".") and "ro" not in parts[2:]:
            source = (folder / str(parts[0])).resolve()
            for path in sqlite_files(source)[:1]:
                yield line(["sqlite"], f"{name}:{PurePosixPath(str(parts[1]), path.relative_to(source))}")


def _in_env_files(service: dict[str, Any], folder: Path) -> Iterator[str]:
    written = service.get("env_file", [])
    for entry in written if isinstance(written, list) else [written]:
        if (path := folder / str(entry.get("path") if isinstance(entry, dict) else entry)).is_file():
            yield from re.findall(r"(?m)^\s*(?:export +)?(\w+) *=", read_text(path))
