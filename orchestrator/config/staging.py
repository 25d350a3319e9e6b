"""`[app] url`: the staging servers that readproof is to write to."""

import os
import re
import shlex
import ssl
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec import Struct, field

from readproof.common.errors import InputError, describe
from readproof.common.http import tls_context
from readproof.common.process.commands import InstanceEnv
from readproof.common.secrets import Secrets, placeholder
from readproof.orchestrator.config.toml import one_or_many, section
from readproof.scorer.judging.values.secrecy import without_credentials
from readproof.scorer.stores.backup.stores import can_back_up
from readproof.scorer.stores.files import FileStore
from readproof.scorer.stores.kinds import Store
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.workers.drivers.browser.spec import BrowserSpec
from readproof.workers.sandbox.app import AppSpec, Site, StagingSpec
from readproof.workers.sandbox.staging.sandbox import server_env

MAX_SERVERS = 1024
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:]+")


class _Server(Struct, frozen=True):
    """One entry of `url` that is written as a table."""

    url: str
    folder: str = "."
    env: dict[str, str | int] = field(default_factory=dict)


def parse_servers(written: object, folder: Path, place: str) -> tuple[StagingSpec, ...]:
    entries = [{"url": entry} if isinstance(entry, str) else entry for entry in one_or_many(written)]
    if not 0 < len(entries) <= MAX_SERVERS:
        raise InputError(f"{place}: give from 1 to {MAX_SERVERS:,} addresses")
    servers = []
    for server in (section(entry, _Server, place) for entry in entries):
        if not os.path.isdir(own := folder / server.folder):  # noqa: PTH112 - it takes any word
            raise InputError(f"{place}: {own} is not a folder")
        env = {name: str(value) for name, value in server.env.items()}
        servers.append(StagingSpec(_address(server.url, place), str(own.resolve()), env))
    if len({Site.at(server.url).identity for server in servers}) < len(servers):
        raise InputError(f"{place}: one server is listed twice")
    return tuple(servers)


def _address(written: str, place: str) -> str:
    """As a browser spells it. It is not quoted back, since a wrong one may hold a password."""
    if "@" in written:
        raise InputError(f"{place} must hold no user or password; let the task log in, with a value from [secrets]")
    with suppress(ValueError):
        parts = urlsplit(written.strip())
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme in ("http", "https") and _HOST.fullmatch(host) and not (parts.query or parts.fragment):
            port = "" if parts.port in (None, 443 if parts.scheme == "https" else 80) else f":{parts.port}"
            path = quote(parts.path.rstrip("/"), safe="%/~:+,=")
            return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{path}"
    raise InputError(f'{place}: give an address with no query, such as "https://staging.example.com/clinic"')


def trusted_file(written: str | None, folder: Path, place: str) -> str:
    """Workers are not given SSL_CERT_FILE, so it is passed on in this way."""
    if not (name := written or os.environ.get("SSL_CERT_FILE")):
        return ""
    file = str((folder / name if written else Path(name)).absolute())
    try:
        tls_context(file)
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else describe(error)
        raise InputError(f"{place if written else 'SSL_CERT_FILE'}: {file} cannot be used: {cause}") from None
    return file


def check_servers(app: AppSpec, browser: BrowserSpec, secrets: Iterable[str]) -> None:
    """Each must have records of its own, and be reached only through our proxy."""
    owners: dict[str, str] = {}
    values = known_secrets(secrets)
    for number, server in enumerate(app.staging):
        if not browser.blocks(None, server.url):
            raise InputError(f"app.allow covers {server.url}, which is app.url; list only the other origins")
        for name in map(_name, filter(can_back_up, _stores_of(app, number, values))):
            if owners.setdefault(name, server.url) != server.url:
                raise InputError(
                    f"app.url: {owners[name]} and {server.url} would both keep their records in {name}; "
                    "give each its own `env` or `folder`"
                )


def known_secrets(names: Iterable[str]) -> dict[str, str]:
    """Before a run, for which one may still be missing."""
    return {name: os.environ.get(name) or placeholder(name) for name in names}


def writes_notice(app: AppSpec, secrets: dict[str, str]) -> str:
    """All that a run will write to, which is said before it starts."""
    return Secrets(secrets).hide(" ".join(_sentences(app, secrets)))


def _sentences(app: AppSpec, secrets: dict[str, str]) -> Iterator[str]:
    yield f"readproof will write to {', '.join(server.url for server in app.staging)}, which it did not start."
    if command := app.reset_command:
        words = without_credentials(command if isinstance(command, str) else shlex.join(command))
        yield f"It will run `{' '.join(words.split())}` before the first rollout and after each one."
    else:
        stores = (store for n in range(len(app.staging)) for store in _stores_of(app, n, secrets) if can_back_up(store))
        names = ", ".join(dict.fromkeys(map(_name, stores)))
        yield f"After each rollout it will overwrite {names} with what is there now."


def _stores_of(app: AppSpec, number: int, secrets: dict[str, str]) -> list[Store]:
    env = server_env(app, number, InstanceEnv(Path(), {"here": app.here}, secrets, app.env))
    return [store.bind(env, app.staging[number].url) for store in app.stores]


def _name(store: Store) -> str:
    if isinstance(store, FileStore):
        return str(Path(store.folder, store.pattern))
    return store.path if isinstance(store, SqliteStore) else store.source
