"""`init --from` drafts `[app]` and its store for a project that is there already."""

import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from readproof.orchestrator.config.app import parse_app
from testkit.command import assert_one_clear_line, in_process, program

FILE = Path("trial/experiment.toml")
COMPOSE = """\
x-common: &common
  env_file: .env
services:
  adminer:
    image: adminer
    ports: ["8080:8080"]
  site:
    <<: *common
    build: .
    ports: !override
      - "127.0.0.1:${PORT:-80}:3000"
  postgres:
    <<: *common
    image: postgres:17
    ports: [5432:5432]
  shop:
    image: mariadb:11
    environment:
      - MYSQL_ROOT_PASSWORD=hunter22
      - MYSQL_DATABASE=shop
"""


def drafted():
    done = in_process("init", FILE.parent, "--from", "project")
    assert done.returncode == 0, done.stderr
    return done.stdout, tomllib.loads(FILE.read_text())


@pytest.fixture
def project(runs):
    (folder := Path("project")).mkdir()
    return folder


def test_a_compose_project_gets_its_web_service_and_databases_but_no_password(project):
    (project / "docker-compose.yml").write_bytes(b"\xef\xbb\xbf" + COMPOSE.replace("\n", "\r\n").encode())
    (project / ".env").write_text("POSTGRES_PASSWORD=hunter22\nPOSTGRES_DB=crm\n")

    _, written = drafted()

    assert written == {
        "app": {"compose": "../project/docker-compose.yml", "service": "site", "port": 3000},
        "store": [
            {"url": "postgresql://postgres:{POSTGRES_PASSWORD}@postgres/{POSTGRES_DB}"},
            {"url": "mysql://root:{MYSQL_ROOT_PASSWORD}@shop/{MYSQL_DATABASE}"},
        ],
    }


def test_of_any_other_project_the_sqlite_files_are_listed_whatever_their_names(project):
    for name, rows in (("data/small.db", 1), ("main store", 5_000), (".venv/lib/cache.db", 1)):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(project / name)) as db, db:
            db.execute("CREATE TABLE t (n)")
            db.executemany("INSERT INTO t VALUES (?)", ((n,) for n in range(rows)))
    (project / "not-a.db").write_text("text")
    (project / ".venv/pyvenv.cfg").touch()
    (project / ".venv/python").symlink_to("/usr/bin/env")

    out, written = drafted()

    assert [line.partition(": ")[2] for line in out.splitlines() if "file:" in line] == ["main store", "data/small.db"]
    assert written == {"app": {"seed": "../project", "exclude": [".venv"]}, "store": [{"sqlite": "main store"}]}
    written["app"]["command"] = "serve {port}"
    assert parse_app(written, FILE).seed_files == ("data", "main store", "not-a.db", "data/small.db")


def test_bad_input_is_named_and_nothing_is_overwritten(project):
    assert_one_clear_line(in_process("init", "--from", "nowhere"), "nowhere is not a folder")
    (project / "compose.yaml").write_text("services: [")
    assert_one_clear_line(in_process("init", "--from", project), "compose.yaml is not valid YAML")
    (project / "compose.yaml").unlink()
    Path("experiment.toml").write_text("mine")
    assert_one_clear_line(in_process("init", "--from", project), "is there already")
    assert Path("experiment.toml").read_text() == "mine"


@pytest.mark.long
@pytest.mark.parametrize("database", ["its own file", "a path that is written out", "a server"])
def test_a_django_project_runs_as_drafted_and_its_own_database_is_left_alone(project, database):
    assert program("django-admin", "startproject", "shop", project).returncode == 0
    original = (project / "live.db").absolute()
    settings = {
        "a path that is written out": f"DEBUG = False\nDATABASES['default']['NAME'] = '{original}'",
        "a server": "DATABASES['default'] = {'ENGINE': 'django.db.backends.postgresql', 'HOST': '/no/socket'}",
    }
    with (project / "shop/settings.py").open("a") as file:
        file.write(settings.get(database, ""))
    before = sorted(project.rglob("*"))

    out, written = drafted()
    done = in_process("doctor", FILE)

    assert "is a Django project" in out
    assert written["app"]["entry"] == "/admin/"
    assert ("database" in written) == (database == "a server")
    assert done.returncode == 0, done.stdout
    assert sorted(project.rglob("*")) == before
