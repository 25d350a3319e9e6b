"""The draft for a Django project, from what its own settings say."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import msgspec
from msgspec import Struct

from readproof.common.errors import describe, last_lines
from readproof.common.files import read_text
from readproof.orchestrator.audit.advice import line
from readproof.orchestrator.setup.folders import AppDraft, is_environment, own_files, relative, seed_lines, sqlite_files
from readproof.scorer.judging.values.secrecy import without_credentials

_ASK_SECONDS = 120
_DEEPEST = 3
_SQLITE = "django.db.backends.sqlite3"
_SERVERS = {"postgres": "postgresql", "postgis": "postgresql", "mysql": "mariadb"}
_PRELOAD = ["django.core.management.commands.runserver", "django.contrib.auth.hashers"]
_OVERRIDE_MODULE = "readproof_settings"
_OVERRIDE = '''\
"""The project's own settings, with a database that belongs to one instance."""

import os

from {module} import *  # noqa: F403

DEBUG = True
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
SECURE_SSL_REDIRECT = False
DATABASES = {{"default": {{"ENGINE": {engine!r}}}}}
for key in ("NAME", "USER", "PASSWORD", "HOST", "PORT"):
    DATABASES["default"][key] = os.environ.get(f"INSTANCE_DATABASE_{{key}}", "")
'''


class _Settings(Struct, frozen=True):
    """What `ask_django.py` prints. `source` is the text of the settings' own files."""

    engine: str = _SQLITE
    name: str = "db.sqlite3"
    databases: int = 1
    is_for_development: bool = True
    entry: str = "/"
    user_fields: tuple[str, ...] = ()
    source: str = ""

    @property
    def server(self) -> str | None:
        return next((kind for word, kind in _SERVERS.items() if word in self.engine), None)


def django_draft(project: Path, folder: Path, *, only_on_sqlite: bool) -> AppDraft | None:
    scripts = (p for p in own_files(project) if p.name == "manage.py" and len(p.relative_to(project).parts) <= _DEEPEST)
    manage = min(scripts, key=lambda path: len(path.parts), default=None)
    if manage is None or not (named := re.search(r"DJANGO_SETTINGS_MODULE\W+([\w.]+)", read_text(manage))):
        return None
    site, module = manage.parent, named[1]
    near = (path for above in dict.fromkeys((site, project)) for path in sorted(above.iterdir()))
    python = next((path / "bin/python" for path in near if is_environment(path)), None)
    settings, failure = _ask(python or Path(sys.executable), site, module)
    if only_on_sqlite and (failure or settings.server):
        return None
    draft = AppDraft("a Django project", [])
    if failure:
        draft.notes.append(f"Its settings could not be loaded, so check the commands and the store: {failure}")
        settings = _Settings(name=next((relative(path, site) for path in sqlite_files(site)), settings.name))

    file = (site / settings.name).resolve()
    # With a path that is written out, every copy would write to the original.
    moves = file.is_relative_to(site) and str(site) not in settings.source and settings.name != ":memory:"
    database, env = relative(file, site) if file.is_relative_to(site) and file.suffix else "db.sqlite3", {}
    if failure or settings.server or settings.databases > 1 or not (moves and settings.is_for_development):
        engine = settings.engine if settings.server else _SQLITE
        draft.files[f"{_OVERRIDE_MODULE}.py"] = _OVERRIDE.format(module=module, engine=engine)
        draft.notes.append(f"{_OVERRIDE_MODULE}.py gives each instance a database of its own, in place of yours.")
        env = _override_variables(settings, database)
    elif moves:
        database = relative(file, site)

    is_empty = bool(settings.server) or not (site / database).is_file()
    user = {name: "clerk@example.com" if "mail" in name else "clerk" for name in settings.user_fields if is_empty}
    if user:
        login = next(iter(user.values()))
        draft.notes.append(f"Instances start with no record but the user {login}. Load test data in app.prepare.")
    command = f"{{here}}/{shlex.quote(relative(python, folder))} manage.py" if python else "{python} manage.py"
    draft.lines += ["[app]", *seed_lines(site, folder, "node_modules"), *_commands(command, user)]
    draft.lines += [] if python or env else [line(["preload"], _PRELOAD)]
    draft.lines += [line(["entry"], settings.entry), *_sections(settings, database, env, has_user=bool(user))]
    return draft


def _override_variables(settings: _Settings, database: str) -> dict[str, str]:
    parts = {part: f"{{database_{part.lower()}}}" for part in ("NAME", "USER", "PASSWORD", "HOST", "PORT")}
    own = parts if settings.server else {"NAME": f"{{dir}}/{database}"}
    env = {"DJANGO_SETTINGS_MODULE": _OVERRIDE_MODULE, "PYTHONPATH": "{here}"}
    return env | {f"INSTANCE_DATABASE_{part}": value for part, value in own.items()}


def _commands(manage: str, user: dict[str, str]) -> Iterator[str]:
    yield from ('prepare = """', "    set -e", f"    {manage} migrate --noinput --run-syncdb")
    if user:
        yield f"    {manage} createsuperuser --noinput {' '.join(f'--{name} {value}' for name, value in user.items())}"
    yield from ('"""', line(["command"], f"{manage} runserver --noreload {{port}}"))


def _sections(settings: _Settings, database: str, env: dict[str, str], *, has_user: bool) -> Iterator[str]:
    if env:
        yield from ("", "[app.env]", *(line([name], value) for name, value in env.items()))
    if settings.server:
        yield from ("", "[[database]]", line(["kind"], settings.server))
    yield from ("", "[[store]]", line(["url"], "{database_url}") if settings.server else line(["sqlite"], database))
    if has_user:
        yield from ("", "[secrets]", 'DJANGO_SUPERUSER_PASSWORD = "random"')


def _ask(python: Path, site: Path, module: str) -> tuple[_Settings, str]:
    """With why they could not be had, if so. Like an instance, it is given none of the user's variables."""
    program = (files("readproof.orchestrator.setup") / "ask_django.py").read_text(encoding="utf-8")
    env = {"DJANGO_SETTINGS_MODULE": module, "PATH": os.environ.get("PATH", os.defpath)}
    try:
        done = subprocess.run(
            [python, "-B", "-c", program],
            cwd=site,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ASK_SECONDS,
            check=False,
        )
        if done.returncode:
            return _Settings(), without_credentials(last_lines(done.stderr.decode(errors="replace")))
        return msgspec.json.decode(done.stdout, type=_Settings), ""
    except subprocess.TimeoutExpired:
        return _Settings(), f"that took over {_ASK_SECONDS} seconds"
    except (OSError, msgspec.DecodeError) as error:
        return _Settings(), describe(error)
