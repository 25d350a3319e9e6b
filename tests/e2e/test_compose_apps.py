"""Apps that are Compose projects, on the real engine."""

import json
import os
import shutil
import signal
import socket
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
import tomlkit

from readproof.common.process.managed import kill_all
from readproof.workers.sandbox.docker.engine import engine_socket, open_engine
from readproof.workers.sandbox.docker.leftovers import remove
from testkit.command import descendants, in_process, readproof, started, verdicts, wait_until
from testkit.docker import containers, docker, inspect, leftovers
from tests.e2e.test_examples import assert_clean_audit
from tests.support.docs import ROOT
from tests.support.staging import set_app
from tests.support.starter import APP, FILE, edit

DJANGO = "examples/django/compose.toml"
COMPOSE = Path("compose.yaml")
RUN = ("run", FILE, "--tasks=add-note", "--screenshots=none")
# It has all that keeps two copies of a project from running side by side.
AWKWARD = """
services:
  migrate:
    image: ${READPROOF_BASE_IMAGE}
    command: [python3, -c, "import app, sqlite3; sqlite3.connect('/data/notes.db').executescript(app.SCHEMA + open('/shared/more.sql').read())"]
    working_dir: /app
    volumes: [./starter-app:/app, data:/data, shared:/shared]
    network_mode: none
  web:
    image: ${READPROOF_BASE_IMAGE}
    container_name: notes-web
    restart: always
    environment: {API_TOKEN: "${API_TOKEN}"}
    command: [sh, -c, 'echo "token $$API_TOKEN" | tee /app/written; exec python3 /app/app.py 8000']
    working_dir: /data
    ports: ["8123:8000"]
    volumes: [./starter-app:/app, data:/data]
    networks: {inside: {ipv4_address: 172.30.9.9}}
    depends_on: {migrate: {condition: service_completed_successfully}}
    healthcheck:
      test: [CMD, python3, -c, "import socket; socket.create_connection(('notes-web', 8000))"]
      interval: 2s
      start_period: 100s
volumes:
  data: {name: notes-data}
  shared: {external: true, name: "${SHARED}"}
networks:
  inside: {internal: true, name: notes-net, ipam: {config: [{subnet: 172.30.9.0/24}]}}
"""  # noqa: E501

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("compose_program")]


@pytest.fixture
def project(starter, engine, run_id):
    COMPOSE.write_text(AWKWARD)
    Path(".env").write_text(f"SHARED={run_id}\nAPI_TOKEN='hunter2$x'\n")
    more = "echo \"INSERT INTO customers VALUES (9, 'From the volume', '');\" > /shared/more.sql"
    docker("run", "--rm", f"--volume={run_id}:/shared", engine, "sh", "-c", more)
    edit('    sqlite3.connect("notes.db").executescript(SCHEMA)\n', "", APP)
    edit('"127.0.0.1"', '""', APP)
    edit('"Location", self.path', '"Location", "http://localhost:8123" + self.path', APP)
    set_app('compose = "compose.yaml"', "settle = 0", "start_seconds = 120")
    edit('sqlite = "notes.db"', 'sqlite = "web:/data/notes.db"')
    yield
    assert leftovers(run_id) == []
    docker("volume", "rm", run_id)


@pytest.mark.parametrize("prepare", ["", 'prepare = "{compose} exec -T web touch prepared"'])
def test_copies_of_an_awkward_project_run_side_by_side_and_leave_it_alone(project, runs, run_id, prepare):
    edit("settle = 0", f"settle = 0\n{prepare}\n" + ('setup = "{compose} exec -T web ls prepared"' if prepare else ""))
    edit("    restart: always", "    restart: always\n    stop_grace_period: 1s", COMPOSE)
    done = readproof(*RUN, f"--run-id={run_id}", timeout=600)
    assert [(row["outcome"], row["reset"]) for row in verdicts(runs / run_id)] == [("verified", "fresh")] * 2, (
        done.stderr
    )
    assert "warning" not in done.stderr
    assert all("From the volume" in read.read_text() for read in runs.glob("*/rollouts/*/1/before.json"))
    assert sorted(path.name for path in APP.parent.iterdir()) == ["app.py"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            '8000))"]\n      interval: 2s\n      start_period: 100s',
            '1))"]\n      interval: 1s',
            ["web is unhealthy", "refused"],
        ),
        ("/shared/more.sql", "/shared/less.sql", ["migrate exited with 1", "less.sql"]),
        ("network_mode: none", "network_mode: host", ["migrate has `network_mode: host`"]),
        ("${SHARED}", "${SHARED}-not", ["no volume", "external"]),
        ("restart: always", "restrat: always", ["Compose refuses", "restrat"]),
        ('["8123:8000"]', '["8123:8000", "8124:8001"]', ["say what serves", "8000 of web, 8001 of web"]),
    ],
)
def test_a_project_that_cannot_run_names_its_cause(project, run_id, old, new, words):
    edit(old, new, COMPOSE)
    done = in_process(*RUN, f"--run-id={run_id}")
    assert done.returncode == 1
    assert all(word in done.stderr for word in words), done.stderr
    assert "hunter2" not in done.stderr


def test_without_compose_that_is_said(project, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert "needs Docker Compose 2 or later" in in_process(*RUN).stderr


AGENT = """
import json, os, pathlib, socket, time
def reaches(host, port):
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex((host, port)) == 0
pathlib.Path({folder!r}, "started").touch()
while not (file := pathlib.Path({folder!r}, "addresses")).exists():
    time.sleep(0.1)
pathlib.Path({folder!r}, "reached.new").write_text(json.dumps([reaches(*one) for one in json.loads(file.read_text())]))
os.rename({folder!r} + "/reached.new", {folder!r} + "/reached")
time.sleep(600)
"""


@pytest.mark.parametrize("reapers_too", [False, True])
def test_a_confined_agent_reaches_no_container_and_a_kill_leaves_nothing(project, run_id, tmp_path, reapers_too):
    (folder := tmp_path / "agent").mkdir()
    (folder / "agent.py").write_text(AGENT.format(folder=str(folder)))
    agent = ("--agent=command", "--agent-folder=agent", f"--agent-command={sys.executable} {folder}/agent.py")
    with started(*RUN, "--cases=1", f"--run-id={run_id}", *agent) as run:
        wait_until(lambda: run.poll() is not None or (folder / "started").exists(), 400)
        assert run.poll() is None, run.communicate()
        network = inspect(*containers(run_id, "running"))["NetworkSettings"]
        addresses = [(one["IPAddress"], 8000) for one in network["Networks"].values()]
        addresses.append(("127.0.0.1", int(network["Ports"]["8000/tcp"][0]["HostPort"])))
        for address in addresses:
            socket.create_connection(address, timeout=30).close()
        Path("addresses").write_text(json.dumps(addresses))
        shutil.move("addresses", folder)
        wait_until((folder / "reached").exists)
        assert json.loads((folder / "reached").read_text()) == [False] * 3

        family = descendants(run.pid)
        if reapers_too:
            for process in (psutil.Process(run.pid), *family):
                if process.is_running() and "reaper" in " ".join(process.cmdline()):
                    process.suspend()
            kill_all([psutil.Process(run.pid), *family])
            assert in_process("clean").returncode == 0
            assert leftovers(run_id) == []
        else:
            os.killpg(run.pid, signal.SIGKILL)
            wait_until(lambda: not leftovers(run_id))


@pytest.fixture
def django(engine, monkeypatch):
    monkeypatch.setenv("BASE_IMAGE", engine)
    monkeypatch.setenv("POSTGRES_PASSWORD", "s3cret $pass&word")


def test_django_on_postgresql_passes_its_audit(django, tmp_path):
    done = readproof("audit", DJANGO, "--cases=1", "--runs", tmp_path, "--run-id=compose", cwd=ROOT, timeout=1500)
    assert_clean_audit(done)
    assert "did not work" not in done.stderr
    assert "store" in {row["reset"] for run in tmp_path.iterdir() for row in verdicts(run)}
    assert b"s3cret" not in b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert leftovers("compose-solution") == []


def test_each_mistake_on_django_on_postgresql_is_named(django, tmp_path, run_id):
    mistakes = {"wrong-patient": "wrong_record", "back-then-save": "duplicate", "another-row": "collateral"}
    file = shutil.copytree(ROOT / "examples/django", tmp_path / "django") / "compose.toml"
    written = tomllib.loads(file.read_text())
    steps = {name: tomllib.loads((file.parent / f"mistakes/{name}.toml").read_text())["create"] for name in mistakes}
    written["task"] = [written["task"][0] | {"name": name, "solution": steps[name]} for name in mistakes]
    written["app"]["settle"] = 0
    file.write_text(tomlkit.dumps(written))
    flags = ("--seed=1", "--cases=1", "--concurrency=1", f"--run-id={run_id}")
    done = readproof("run", file, *flags, "--runs", tmp_path, timeout=1500)
    rows = verdicts(tmp_path / run_id)
    assert {row["task"]: row["outcome"] for row in rows} == mistakes, done.stderr
    assert [row["reset"] for row in rows] == ["fresh", "store", "store"]


async def test_what_a_container_wrote_as_root_is_opened_to_an_ordinary_user(engine, run_id, tmp_path, monkeypatch):
    labels = (f"--label=readproof.run={run_id}", f"--label=readproof.instance={run_id}")
    docker("run", *labels, f"--volume={tmp_path}:/x", engine, "mkdir", "-m700", "/x/private")
    user = os.getuid() or 1234
    monkeypatch.setattr(os, "getuid", lambda: user)
    async with open_engine(engine_socket()) as client:
        assert await remove(client, f"readproof.instance={run_id}", tmp_path)
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o777
    assert leftovers(run_id) == []
