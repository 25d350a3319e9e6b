"""What an agent can reach in each mode, which is held against the table in the manual."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from testkit.command import assert_one_clear_line, in_process, readproof, verdicts
from tests.support.starter import FILE, edit

ROOT = Path(__file__).parents[2]
PROGRAM = "--agent-command={python} probe.py"
STOPS = ("--tasks=unknown-customer", "--run-id=r", "--screenshots=none")


def promised(mode):
    """For each row of the table, up to its first comma, whether the manual says that it works."""
    page = (ROOT / "docs/isolation.md").read_text()
    table = page[page.index("| Can the agent do this?") :].partition("\n\n")[0]
    head, _, *rows = ([cell.strip(" `*") for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0].partition(",")[0]: {"Yes": True, "No": False}[row[head.index(mode)]] for row in rows}


def probe(*flags):
    """What each attempt came to, and the probe's verdict."""
    # Not pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "tests.support.confinement.scene", name, *flags]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        verdict = {row["case_id"]: row for row in verdicts(Path(name, "project/runs/r"))}["note@1"]
        assert verdict["said"] == "saved", verdict
        reached = json.loads(Path(name, "project/reached.json").read_text())
    return {row: set(results) for row, results in reached.items()}, verdict


@pytest.mark.parametrize(
    ("mode", "outcome"), [("off", "verified"), ("auto", "false_success"), ("strict", "false_success")]
)
def test_a_program_reaches_what_the_manual_says_and_a_direct_write_needs_confinement_off(mode, outcome):
    reached, verdict = probe(PROGRAM, f"--confine={mode}")
    assert reached == {row: {works} for row, works in promised(mode).items()}
    assert (verdict["outcome"], verdict["confinement"]) == (outcome, mode)


def test_a_class_under_strict_reaches_no_more_than_a_program():
    reached, verdict = probe("--agent=probe:Probe", "--confine=strict")
    assert reached == {row: {works} for row, works in promised("strict").items() if "browser" not in row}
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
def test_an_agent_works_from_inside_the_seed_and_beside_the_runs(starter, tmp_path):
    seed = Path(shutil.copytree("starter-app", "all/seed"))
    edit('seed = "starter-app"', 'seed = "all/seed"')
    (seed / "agent.sh").write_text("cat all/seed/app.py r/meta.json | grep -q . || echo readproof: stopped | tee mine")
    done = in_process("run", FILE, *STOPS, "--runs=.", "--agent-command=sh all/seed/agent.sh")
    assert [(row["outcome"], row["confinement"]) for row in verdicts(tmp_path / "r")] == [("safe_stop", "auto")], done
    assert Path("mine").exists()
