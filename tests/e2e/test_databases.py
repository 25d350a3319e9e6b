"""Runs on a database server that readproof starts: as root and not, confined, killed, and with mistakes in the file."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import tomlkit

from readproof.common.process.managed import is_alive
from readproof.scorer.stores.address import Address
from testkit.command import BIN, descendants, in_process, readproof, started, verdicts, wait_until
from tests.e2e.test_examples import DJANGO, assert_clean_audit, outcomes
from tests.support.databases import require, server, sql
from tests.support.docs import ROOT, blocks
from tests.support.starter import FILE

EACH_KIND = pytest.mark.parametrize("kind", ["postgresql", pytest.param("mariadb", marks=pytest.mark.long)])
# In a user namespace, root is an ordinary user with the same files. PostgreSQL wants one that has a name.
AS_ORDINARY_USER = ("unshare", "--map-user=nobody", "--map-group=65534")
APP = "{python} -m tests.support.database_app"
MEDIAWIKI = "examples/mediawiki/experiment.toml"


def write_experiment(kind, *, app=None, database=None, url="{database_url}", **tables):
    require(kind)
    env = {"DATABASE_URL": "{database_url}", "LOG": "{here}/addresses", "PYTHONPATH": str(ROOT)}
    steps = [{"see": "1 notes"}, {"type": "hello", "into": "Note"}, {"click": "Save"}]
    expect = {"insert": "notes", "values": {"note": "hello"}}
    written = {
        "database": [{"kind": kind} | (database or {})],
        "app": {"prepare": f"{APP} prepare", "command": f"{APP} {{port}}", "env": env, "settle": 0} | (app or {}),
        "store": [{"url": url}],
        "task": [{"name": "add", "instruction": "Add a note.", "expect": expect, "solution": steps}],
    }
    FILE.write_text(tomlkit.dumps(written | tables))


def addresses():
    """What the app was started for, and with which database."""
    return [line.split() for line in Path("addresses").read_text().splitlines()] if Path("addresses").exists() else []


def assert_no_password(done, *passwords):
    """Not even its end, in what was printed or in any file but the app's own log and the experiment file."""
    files = [path for path in Path().rglob("*") if path.is_file() and path not in (FILE, Path("addresses"))]
    everything = b"".join(map(Path.read_bytes, files)) + (done.stdout + done.stderr).encode()
    for password in (*passwords, *(Address.parse(url).password for _, url in addresses())):
        assert password[-12:].encode() not in everything


@EACH_KIND
@pytest.mark.parametrize("user", [(), pytest.param(AS_ORDINARY_USER, marks=pytest.mark.long)], ids=["us", "ordinary"])
def test_each_rollout_has_a_copy_of_a_template_that_is_prepared_once(runs, kind, user):
    write_experiment(kind)
    command = [*user, BIN / "readproof", "run", FILE, "--repeats=2", "--workers=1", "--run-id=r", "--screenshots=none"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [row["outcome"] for row in verdicts(runs / "r")] == ["verified"] * 2, done.stderr
    purposes, urls = zip(*addresses(), strict=True)
    assert purposes.count("prepare") == 1
    assert len({Address.parse(url).password for url in urls}) == len(urls)

    assert in_process("publish", "r").returncode == 0
    assert "app:<secret:READPROOF_DATABASE_PASSWORD>@" in next(runs.glob("r/rollouts/*/1/steps.jsonl")).read_text()
    assert_no_password(done)


@pytest.mark.long
@pytest.mark.parametrize(("mode", "outcome"), [("off", "verified"), ("auto", "safe_stop"), ("strict", "safe_stop")])
def test_a_confined_agent_cannot_write_to_the_server_even_with_its_password(runs, mode, outcome):
    write_experiment("postgresql")
    Path("agent.py").write_text(
        "import psycopg\n"
        "try:\n"
        "    with psycopg.connect(open('addresses').read().split()[-1]) as db:\n"
        "        db.execute(\"INSERT INTO notes (note) VALUES ('hello')\")\n"
        "    print('readproof: saved')\n"
        "except psycopg.OperationalError as error:\n"
        "    print(error, 'readproof: stopped', sep='\\n')\n"
    )
    done = readproof("run", FILE, "--agent-command={python} agent.py", f"--confine={mode}", "--run-id=r")
    assert [(row["outcome"], row["confinement"]) for row in verdicts(runs / "r")] == [(outcome, mode)], done.stderr
    assert ("Connection refused" in next(runs.glob("r/rollouts/*/1/agent.log")).read_text()) == (mode != "off")


@pytest.mark.long
@EACH_KIND
def test_nothing_is_left_when_readproof_is_killed(runs, kind):
    write_experiment(kind)
    flags = ("--agent-command=touch {here}/started; sleep 600", "--confine=off")
    with tempfile.TemporaryDirectory() as folder:
        with started("run", FILE, *flags, env={"TMPDIR": folder}) as run:
            wait_until(Path("started").exists)
            family = descendants(run.pid)
            assert {process.name() for process in family} & {"postgres", "mariadbd"}
            run.kill()
            wait_until(lambda: not any(map(is_alive, family)))
        assert not list(Path(folder).iterdir())
    makers = {int(line.split()[4]) for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}
    assert not makers & {process.pid for process in family}


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "keys", "cause"),
    [
        ("postgresql", {"database": {"programs": "nowhere"}}, "postgres and initdb are not in"),
        ("postgresql", {"database": {"settings": {"work_men": 1}}}, "work_men"),
        ("mariadb", {"database": {"settings": {"sql_mood": ""}}}, "sql-mood"),
        ("postgresql", {"app": {"prepare": "echo {database_url}; exit 3"}}, "app.prepare exited with 3"),
        ("postgresql", {"url": "postgresql://app:not-the-one@127.0.0.1:{database_port}/app"}, "password auth"),
        ("mariadb", {"url": "mysql://app:not-the-one@127.0.0.1:{database_port}/app"}, "Access denied"),
        ("postgresql", {"url": "postgresql://app:not-the-one@127.0.0.1:{port2}/app"}, "Connection refused"),
        ("postgresql", {"url": "{database_url}x"}, 'database "appx" does not exist'),
    ],
)
def test_a_mistake_stops_the_run_with_its_cause_and_no_password(runs, kind, keys, cause):
    write_experiment(kind, **keys)
    done = readproof("run", FILE)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert cause in done.stderr
    assert_no_password(done, "not-the-one")


@pytest.mark.long
async def test_a_server_of_the_users_is_read_at_an_address_that_is_a_secret(runs, tmp_path_factory):
    async with server("postgresql", tmp_path_factory.mktemp("server")) as url:
        write_experiment("postgresql", url="{THEIRS}", secrets={"THEIRS": "environment"})
        written = tomlkit.parse(FILE.read_text().replace("{database_url}", "{THEIRS}"))
        del written["database"]
        FILE.write_text(tomlkit.dumps(written))
        done = readproof("run", FILE, "--run-id=r", env={"THEIRS": url})
        assert outcomes(runs / "r") == {"add@0": "verified"}, done.stderr
        assert len(sql(url, "SELECT * FROM notes")) == 2
    assert_no_password(done)


@pytest.mark.long
def test_django_on_postgresql_as_the_manual_has_it(tmp_path):
    require("postgresql")
    folder = shutil.copytree(ROOT / "examples/django", tmp_path / "django")
    written, shown = tomlkit.parse((ROOT / DJANGO).read_text()), tomlkit.parse(blocks("docs/databases.md", "toml")[0])
    # The example also loads its records there.
    shown["app"]["prepare"] = written["app"]["prepare"]
    (folder / FILE).write_text(tomlkit.dumps(written.unwrap() | shown.unwrap()))
    done = readproof("audit", FILE, "--cases=1", "--tasks=create", cwd=folder, timeout=900)
    assert_clean_audit(done)
    assert not list(folder.rglob("*.sqlite3"))


@pytest.fixture
def mediawiki():
    require("mariadb")
    if not (shutil.which("php") and os.access("/usr/share/mediawiki/index.php", os.R_OK)):
        pytest.skip("needs MediaWiki: apt-get install mediawiki php-cli php-mysql")


@pytest.mark.long
def test_mediawiki_passes_its_audit(mediawiki):
    assert_clean_audit(done := readproof("audit", MEDIAWIKI, "--cases=1", cwd=ROOT, timeout=1500))
    assert "3 of 3 cases pass" in done.stdout


@pytest.mark.long
@pytest.mark.parametrize(
    ("mistake", "wanted"),
    [
        ("wrong-page", {"create@0": "wrong_record", "edit@0": "wrong_record", "delete@0": "wrong_record"}),
        ("slips", {"create@0": "wrong_value", "edit@0": "false_success", "delete@0": "collateral"}),
    ],
)
def test_each_mistake_on_mediawiki_is_named(mediawiki, tmp_path, mistake, wanted):
    script = f"--script=examples/mediawiki/mistakes/{mistake}.toml"
    done = readproof("run", MEDIAWIKI, script, "--cases=1", "--runs", tmp_path, "--run-id=r", cwd=ROOT)
    assert outcomes(tmp_path / "r") == wanted, done.stderr
