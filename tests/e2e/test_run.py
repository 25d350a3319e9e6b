"""The installed `readproof` program, as a user runs it."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from readproof.workers.drivers.browser.locate import find_chromium
from testkit.command import BIN, assert_one_clear_line, in_process, readproof, started, verdicts, wait_until
from tests.support.journals import write_run


def test_it_closes_with_a_table_and_the_next_command(journal):
    out = (journal / "base.out").read_text()
    assert "scripted agent" in out
    assert re.search(r"^task +right +verified +wrong_value +duplicate +wrong_record$", out, re.M)
    assert re.search(r"^all +3 of 18 +3 +3 +3 +9$", out, re.M)
    assert "Next: readproof report base --failures" in out
    assert (journal / "base.err").read_text().splitlines()[-1].startswith("[18/18] mockmed/")


def test_a_browser_that_does_not_start_is_one_line_and_leaves_nothing(tmp_path):
    assert_one_clear_line(readproof("run", "--chromium", "/bin/false", cwd=tmp_path), "/bin/false did not start")
    assert list(tmp_path.iterdir()) == []


def test_a_corporate_machine_gives_the_same_results(tmp_path):
    home = tmp_path / "my düsseldorf files"
    (home / "workers").mkdir(parents=True)
    (home / "json.py").write_text("raise SystemExit('shadowed')")
    proxy = "http://127.0.0.1:9"
    env = {"HTTP_PROXY": proxy, "http_proxy": proxy, "ALL_PROXY": proxy, "LC_ALL": "C", "TMPDIR": str(home)}
    done = readproof("run", "--run-id", "r", "--harness", "careful", "--tasks", "mockmed/timeout", env=env, cwd=home)
    assert done.returncode == 0, done.stderr
    assert [row["status"] for row in verdicts(home / "runs" / "r")] == ["PASS"]


def test_two_processes_cannot_write_one_run(tmp_path):
    arguments = ("run", "--runs", tmp_path, "--run-id=r", "--tasks=mockmed/plain", "--agent-command=sleep 600")
    with started(*arguments, env={"TMPDIR": str(tmp_path)}):
        wait_until((tmp_path / "r" / "meta.json").exists)
        assert_one_clear_line(in_process(*arguments), "being written by another process")


def test_a_terminal_gets_a_live_display(tmp_path):
    ours, theirs = pty.openpty()
    command = [BIN / "readproof", "run", "--runs", tmp_path, "--tasks", "mockmed/plain"]
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert re.search(rb"1/1.*left\r\n1 verified", shown)


def test_an_agent_that_only_the_orchestrator_can_load_is_a_fault_of_the_platform(tmp_path):
    agent = (
        "import os; os.environ['ONLY_HERE']\nclass A:\n def __init__(s, b): ...\n async def decide(s, screen): ...\n"
    )
    (tmp_path / "mine.py").write_text(agent)
    done = readproof(
        "run", "--tasks=mockmed/plain", "--agent=mine:A", "--screenshots=none", cwd=tmp_path, env={"ONLY_HERE": "1"}
    )
    assert done.returncode == 3
    assert "could not load the agent: KeyError" in done.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", "plain,report plain,repair"),
        ("run --surface d", "plain,dom plain,desktop"),
        ("run --harness ./", "file,"),
        ("search --agent re", "plain,replay"),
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
    assert done.returncode == 0, done.stderr
    assert mark.exists()
    assert [row["outcome"] for row in verdicts(tmp_path / "runs/r")] == ["verified"]


def test_fresh_browser_starts_one_for_each_rollout(tmp_path):
    browser, starts = tmp_path / "browser", tmp_path / "starts"
    browser.write_text(f'#!/bin/sh\necho >>{starts}\nexec {find_chromium()} "$@"\n')
    browser.chmod(0o755)
    flags = ("--run-id=r", "--tasks=mockmed/plain", "--repeats=2", "--fresh-browser", "--chromium", browser)
    assert "2 of 2" in readproof("run", *flags, cwd=tmp_path).stdout
    # The first shows that it can be started at all.
    assert len(starts.read_text()) >= 1 + 2


@pytest.mark.parametrize("command", ["--help", "run --help", "report r", "compare r r", "export r", "check r"])
def test_reading_commands_load_no_browser_and_no_server(runs, command):
    write_run(runs, "r", "P")
    done = readproof(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "click" in loaded
    assert "readproof.orchestrator.runner" not in loaded
    assert not loaded & {"playwright", "starlette", "uvicorn", "httpx", "structlog", "anyio", "rich"}
