"""`readproof run` and `report` as a user meets them."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from readproof.workers.drivers.browser.locate import find_chromium
from testkit.command import (
    BIN,
    assert_one_clear_line,
    program,
    readproof,
    started,
    verdicts,
    wait_until,
)


def test_it_closes_with_a_table_and_the_next_command(journal):
    out = (journal / "base.out").read_text()
    assert "scripted agent" in out
    assert re.search(r"^task +right +verified +wrong_value +duplicate +wrong_record$", out, re.M)
    assert re.search(r"^all +3 of 18 +3 +3 +3 +9$", out, re.M)
    assert "Next: readproof report base --failures" in out
    assert (journal / "base.err").read_text().splitlines()[-1].startswith("[18/18] mockmed/")


def test_redcrown_reads_our_journals(journal):
    theirs = program("redcrown", "harness", "report", "base", "--runs", journal)
    assert theirs.stdout.startswith("PASS 3 of 18 graded")
    assert readproof("report", "base", "--runs", journal).stdout == theirs.stdout
    better = program("redcrown", "harness", "compare", "base", "careful", "--runs", journal)
    assert (better.returncode, better.stdout.split(", inconclusive")[0]) == (0, "cases: regressed 0, fixed 15")
    assert program("redcrown", "harness", "compare", "careful", "base", "--runs", journal).returncode == 1


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--tasks", "mockmed/plane"], {}, ["unknown task", "did you mean mockmed/plain"]),
        (["--tasks", ","], {}, ["no task"]),
        (["--harness", "nowhere"], {}, ["nowhere", "not a folder"]),
        (["--harness", "bare"], {}, ["has no AGENTS.md"]),
        (["--harness", "blank"], {}, ["is empty"]),
        ([], {"PATH": "/nowhere", "PLAYWRIGHT_BROWSERS_PATH": "bare", "READPROOF_CHROMIUM": ""}, ["no Chromium"]),
        (["--chromium", "/no/such"], {}, ["no browser at '/no/such'"]),
        (["--runs", "file/runs"], {}, ["cannot write to file/runs"]),
        (["--run-id", "a/b"], {}, ["'a/b'", "slash"]),
        (["--run-id", ".."], {}, ["'..'"]),
        (["--run-id", ""], {}, ["run id ''"]),
        (["--repeats", "0"], {}, ["repeats cannot be 0"]),
        (["--repeats", "999999"], {}, ["at most 1,000,000"]),
        (["--workers", "many"], {}, ["--workers"]),
        (["--repeets", "2"], {}, ["--repeats"]),
        (["--max-hours", "1"], {}, ["--max-hours is not a flag of run, but of search"]),
        (["first"], {}, ["no experiment file first", "--run-id"]),
        (["absent.toml"], {}, ["cannot read absent.toml"]),
        ([], {"READPROOF_HOME": "file/home"}, ["signing key", "READPROOF_HOME"]),
        (["--chromium", "/bin/false"], {}, ["/bin/false did not start"]),
    ],
    ids=lambda value: " ".join(value)[:30],
)
def test_bad_input_is_one_line_and_starts_nothing(tmp_path, flags, env, words):
    (tmp_path / "bare").mkdir()
    (tmp_path / "blank").mkdir()
    (tmp_path / "blank" / "AGENTS.md").write_text("\ufeff \r\n")
    (tmp_path / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    assert_one_clear_line(readproof("run", *flags, env=env, cwd=tmp_path), *words)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_corporate_machine_gives_the_same_results(tmp_path):
    home = tmp_path / "my düsseldorf files"
    (home / "workers").mkdir(parents=True)
    (home / "json.py").write_text("raise SystemExit('shadowed')")
    proxy = "http://127.0.0.1:9"
    env = {"HTTP_PROXY": proxy, "http_proxy": proxy, "ALL_PROXY": proxy, "LC_ALL": "C", "TMPDIR": str(home)}
    done = readproof("run", "--run-id", "r", "--harness", "careful", env=env, cwd=home)
    assert done.returncode == 0, done.stderr
    assert [row["status"] for row in verdicts(home / "runs" / "r")] == ["PASS"] * 6


def test_two_processes_cannot_write_one_run(tmp_path):
    arguments = ("run", "--runs", tmp_path, "--run-id", "r", "--repeats", 500)
    with started(*arguments, env={"TMPDIR": str(tmp_path)}):
        wait_until((tmp_path / "r" / "meta.json").exists)
        assert_one_clear_line(readproof(*arguments), "being written by another process")


def test_a_terminal_gets_a_live_display(tmp_path):
    ours, theirs = pty.openpty()
    command = [BIN / "readproof", "run", "--runs", tmp_path, "--concurrency", "1"]
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert re.search(rb"[1-6]/6.*left\r\n1 verified", shown)


def test_an_agent_that_only_the_orchestrator_can_load_is_a_fault_of_the_platform(tmp_path):
    agent = (
        "import os; os.environ['ONLY_HERE']\nclass A:\n def __init__(s, b): ...\n async def decide(s, screen): ...\n"
    )
    (tmp_path / "mine.py").write_text(agent)
    done = readproof(
        "run", "--tasks=mockmed/plain", "--agent=mine:A", "--screenshots=none", cwd=tmp_path, env={"ONLY_HERE": "1"}
    )
    assert (done.returncode, "could not load the agent: KeyError" in done.stdout) == (3, True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", "plain,report plain,repair"),
        ("run --surface d", "plain,dom plain,desktop"),
        ("run --harness ./", "file,"),
    ],
)
def test_the_shell_is_told_what_can_come_next(typed, offered):
    env = {
        "_READPROOF_COMPLETE": "bash_complete",
        "COMP_WORDS": f"readproof {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert readproof(env=env).stdout.split() == offered.split()


def test_a_browser_that_crashes_as_it_starts_is_started_again(tmp_path):
    browser, mark = tmp_path / "browser", tmp_path / "crashed"
    browser.write_text(f'#!/bin/sh\n[ -e {mark} ] || {{ touch {mark}; kill -SEGV $$; }}\nexec {find_chromium()} "$@"\n')
    browser.chmod(0o755)
    done = readproof("run", "--run-id=r", "--tasks=mockmed/plain", "--chromium", browser, cwd=tmp_path)
    assert (done.returncode, mark.exists()) == (0, True), done.stderr
    assert [row["outcome"] for row in verdicts(tmp_path / "runs/r")] == ["verified"]


def test_fresh_browser_starts_one_for_each_rollout(tmp_path):
    browser, starts = tmp_path / "browser", tmp_path / "starts"
    browser.write_text(f'#!/bin/sh\necho >>{starts}\nexec {find_chromium()} "$@"\n')
    browser.chmod(0o755)
    flags = ("--run-id=r", "--tasks=mockmed/plain", "--repeats=3", "--fresh-browser", "--chromium", browser)
    assert "3 of 3" in readproof("run", *flags, cwd=tmp_path).stdout
    # The first shows that it can be started at all.
    assert len(starts.read_text()) >= 1 + 3
