"""Whole runs without the calls that only Linux has. On a Mac, these run as they are."""

import os
from pathlib import Path

import psutil
import pytest

from readproof.common.process.managed import is_alive
from testkit.command import assert_one_clear_line, descendants, program, readproof, started, verdicts, wait_until
from tests.support.starter import COMMAND, FILE, edit

# It leaves its parent, its process group and its session, as a database server does.
DAEMON = """
import os, sys, time
if not os.fork():
    os.setsid()
    with open(sys.argv[1], "a") as file:
        print(os.getpid(), file=file)
    time.sleep(600)
"""


@pytest.fixture(autouse=True)
def like_macos(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support/like_macos"), prepend=os.pathsep)


@pytest.fixture
def daemons(starter):
    """The starter app, with a daemon beside each instance. Calling this gives those that are running."""
    Path("daemon.py").write_text(DAEMON)
    (noted := Path("daemons").absolute()).touch()
    edit(COMMAND, COMMAND + '\nsetup = "{python} {here}/daemon.py {here}/daemons"')

    def running():
        ids = [int(word) for word in noted.read_text().split()]
        return [process for process in psutil.process_iter() if process.pid in ids and is_alive(process)]

    return running


@pytest.mark.parametrize("call", ["os.sched_getaffinity", "ctypes.CDLL(None).prctl", "open('/proc/stat')"])
def test_the_calls_are_absent(call):
    assert program("python", "-c", f"import ctypes, os; {call}").returncode == 1


def test_the_built_in_app_runs_without_its_forks(runs):
    done = readproof("run", "--tasks=mockmed/plain,mockmed/timeout", "--run-id=r")
    assert done.returncode == 0, done.stderr
    assert sorted(row["outcome"] for row in verdicts(runs / "r")) == ["duplicate", "verified"]


def test_a_program_runs_unconfined_and_no_daemon_is_left(runs, daemons):
    done = readproof("run", FILE, "--cases=1", "--run-id=r", "--agent-command=echo readproof: stopped")
    assert "confinement needs Linux" in done.stderr
    assert {(row["outcome"], row["confinement"]) for row in verdicts(runs / "r")} == {("safe_stop", "off")}
    assert Path("daemons").read_text()
    assert daemons() == []


def test_nothing_outlives_a_kill(daemons):
    with started("run", FILE, "--cases=1", "--agent-command=sleep 600") as run:
        wait_until(lambda: descendants(run.pid, "sleep 600"))
        everything = [*descendants(run.pid), *wait_until(daemons)]
        run.kill()
        wait_until(lambda: not any(map(is_alive, everything)), 30)


def test_what_needs_linux_says_so(runs):
    assert_one_clear_line(readproof("run", "--surface=desktop"), "needs Linux")
    assert_one_clear_line(readproof("run", "--agent-command=true", "--confine=strict"), "needs Linux")
