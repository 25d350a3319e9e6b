"""What an agent can reach in each mode, which is held against the table in the manual."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from readproof.common.process.managed import is_alive
from readproof.common.process.scratch import scratch_folder
from readproof.workers.confinement.place import open_confined
from readproof.workers.confinement.spec import ConfinementSpec
from testkit.command import assert_one_clear_line, descendants, in_process, readproof, started, verdicts, wait_until
from tests.support.starter import FILE, edit
from tests.support.surfaces import needs

ROOT = Path(__file__).parents[2]
PROGRAM = "--agent-command={python} probe.py"
STOPS = ("--tasks=unknown-customer", "--run-id=r", "--screenshots=none")
# A class is told of no browser and no address.
NEED_THE_APP = (
    "Use its browser",
    "Have its browser do what is hidden from it",
    "Reach a read-back route at the app's address",
)


def promised(mode):
    """For each row of the table, up to its first comma, whether the manual says that it works."""
    page = (ROOT / "docs/isolation.md").read_text()
    table = page[page.index("| Can the agent do this?") :].partition("\n\n")[0]
    head, _, *rows = ([cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0].partition(",")[0]: {"Yes": True, "No": False}[row[head.index(mode)]] for row in rows}


def probe(*flags, as_user=()):
    """What each attempt came to, and the probe's verdict."""
    # Not pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as name:
        command = [*as_user, sys.executable, "-m", "tests.support.confinement.scene", name, *flags]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        rows = {row["case_id"]: row for row in verdicts(Path(name, "project/runs/r"))}
        # Only a neighbour that reported was still there while the probe looked for it.
        assert [row["said"] for row in rows.values()] == ["saved", "saved"], rows
        verdict = rows["note@1"]
        reached = json.loads(Path(name, "project/reached.json").read_text())
    return {row: set(results) for row, results in reached.items()}, verdict


@pytest.mark.parametrize(
    ("mode", "outcome"), [("off", "verified"), ("auto", "false_success"), ("strict", "false_success")]
)
def test_a_program_reaches_what_the_manual_says_and_a_direct_write_needs_confinement_off(mode, outcome):
    reached, verdict = probe(PROGRAM, f"--confine={mode}")
    assert reached == {row: {works} for row, works in promised(mode).items()}
    assert (verdict["outcome"], verdict["confinement"]) == (outcome, mode)


@pytest.mark.long
@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_an_ordinary_users_program_reaches_the_same(mode):
    # It has none of root's powers, and yet owns our files.
    reached, verdict = probe(PROGRAM, f"--confine={mode}", as_user=["unshare", "--map-user=1234", "--map-group=1234"])
    assert reached == {row: {works} for row, works in promised(mode).items()}
    assert (verdict["outcome"], verdict["confinement"]) == ("false_success", mode)


def test_a_class_under_strict_reaches_no_more_than_a_program():
    reached, verdict = probe("--agent=probe:Probe", "--confine=strict")
    assert reached == {row: {works} for row, works in promised("strict").items() if row not in NEED_THE_APP}
    assert (verdict["outcome"], verdict["confinement"]) == ("false_success", "strict")


@pytest.mark.parametrize(
    ("body", "ended", "words"),
    [
        ("raise KeyError('its own bug')", "agent_crash", "its own bug"),
        ("__import__('os')._exit(7)", "agent_crash", "exited with 7"),
        ("__import__('time').sleep(600)", "time_limit", "seconds"),
    ],
)
@pytest.mark.long
def test_a_confined_class_that_fails_is_a_result(starter, runs, body, ended, words):
    Path("mine.py").write_text(f"class A:\n    def __init__(s, b): pass\n    async def decide(s, screen): {body}\n")
    seconds = 2 if ended == "time_limit" else 120
    done = readproof("run", FILE, *STOPS, "--agent=mine:A", "--confine=strict", f"--max-seconds={seconds}")
    (row,) = verdicts(runs / "r")
    assert row["ended"] == ended, done.stderr
    assert words in row["detail"]


def test_a_class_is_confined_even_as_it_is_imported_to_be_checked(starter, runs):
    Path("mine.py").write_text(f"print('hello', end='')\nopen('{FILE}').read()\n")
    done = in_process("run", FILE, *STOPS, "--agent=mine:A", "--confine=strict")
    assert_one_clear_line(done, "error: agent 'mine:A' cannot be used", "Permission denied")
    assert not (runs / "r").exists()


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """Puts a program that only fails in the place of a real one."""

    def replace(name):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\necho '{name}: not allowed here' >&2\nexit 1\n")
        (tmp_path / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    return replace


def test_strict_refuses_where_it_is_impossible(starter, runs, broken):
    broken("bwrap")
    done = in_process("run", FILE, *STOPS, "--agent-command=true", "--confine=strict")
    assert_one_clear_line(done, "--confine strict is impossible", "bwrap: not allowed here")
    assert not runs.exists()


@pytest.mark.parametrize(
    ("tool", "test"), [("bwrap", "cat"), pytest.param("slirp4netns", "! cat", marks=pytest.mark.long)]
)
def test_auto_warns_once_and_confines_what_it_still_can(starter, runs, broken, tool, test):
    broken(tool)
    done = readproof("run", FILE, *STOPS, "--repeats=2", f"--agent-command={test} {FILE} && echo readproof: stopped")
    assert done.stderr.count(f"{tool}: not allowed here") == 1
    assert [(row["outcome"], row["confinement"]) for row in verdicts(runs / "r")] == [("safe_stop", "off")] * 2


@pytest.mark.long
@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_an_agent_works_from_inside_the_seed_and_beside_the_runs(starter, tmp_path, mode):
    seed = Path(shutil.copytree("starter-app", "my apps/seed"))
    Path("link").symlink_to("my apps")
    edit('seed = "starter-app"', 'seed = "link/seed"')
    sqlite3.connect(seed / "notes.db").execute("create table unused (x)").connection.close()
    (seed / "report.txt").write_text("readproof: stopped\n")
    (seed / "agent.sh").write_text(
        "cat link/seed/notes.db || cat r/meta.json || touch link/seed/app.py || tee mine < link/seed/report.txt"
    )
    done = in_process("run", FILE, *STOPS, "--runs=.", "--agent-command=sh link/seed/agent.sh", f"--confine={mode}")
    assert [(row["outcome"], row["confinement"]) for row in verdicts(tmp_path / "r")] == [("safe_stop", mode)], done
    assert Path("mine").exists()


@pytest.mark.long
@pytest.mark.parametrize("surface", ["desktop", "rdp"])
def test_a_program_has_its_display_under_strict(runs, surface):
    needs(surface)
    agent = "--agent-command=xdotool mousemove 9 9 && echo readproof: stopped"
    done = readproof("run", "--tasks=mockmed/missing", "--run-id=r", agent, f"--surface={surface}", "--confine=strict")
    assert [(row["outcome"], row["confinement"]) for row in verdicts(runs / "r")] == [("safe_stop", "strict")], done


@pytest.mark.long
def test_devices_work_when_the_temporary_folder_is_among_them(starter, runs):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        agent = "--agent-command=head -c1 /dev/zero >/dev/null && echo readproof: stopped"
        done = readproof("run", FILE, *STOPS, agent, env={"TMPDIR": folder})
    assert [(row["outcome"], row["confinement"]) for row in verdicts(runs / "r")] == [("safe_stop", "auto")], done


async def test_strict_starts_although_a_socket_goes_as_it_is_being_hidden(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as folder, scratch_folder() as scratch:
        path, wrapper = Path(folder, "service"), tmp_path / "bwrap"
        wrapper.write_text(f'#!/bin/sh\nrm -f {path}\nexec {shutil.which("bwrap")} "$@"\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        spec = ConfinementSpec("strict", str(tmp_path), journal=str(tmp_path / "runs"))
        with socket.create_server(str(path), family=socket.AF_UNIX):
            async with open_confined(spec, scratch, ()) as place, place.start(["true"], tmp_path, {}) as program:
                assert await program.wait() == 0
        assert not path.exists()


@pytest.mark.long
@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_nothing_is_left_when_readproof_is_killed(starter, mode):
    agent = "--agent-command=setsid sleep 601 & sleep 600"
    with tempfile.TemporaryDirectory() as folder:
        with started("run", FILE, *STOPS, agent, f"--confine={mode}", env={"TMPDIR": folder}) as run:
            wait_until(lambda: {("sleep", "600"), ("sleep", "601")} <= set(commands(descendants(run.pid))))
            family = descendants(run.pid)
            assert "bwrap" in {command[0] for command in commands(family)}
            run.kill()
            wait_until(lambda: not any(map(is_alive, family)))
        assert not list(Path(folder).iterdir())


def commands(processes):
    for process in processes:
        with suppress(psutil.Error):
            yield tuple(process.cmdline()) or ("",)
