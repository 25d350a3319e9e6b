"""Servers that readproof did not start."""

import os
import signal
import sys
from pathlib import Path

import pytest

from readproof.common.process.scratch import remove_abandoned
from testkit.command import in_process, started, verdicts, wait_until
from tests.support.staging import certificate, notes, set_app, staging_server
from tests.support.starter import FILE, edit

RUN = ("run", FILE, "--tasks=add-note", "--screenshots=none")
STAGING = ("disposable = true", "settle = 0")
FIRST = ["Has a dog."]

pytestmark = pytest.mark.usefixtures("starter")


def outcomes(run):
    return [row["outcome"] for row in verdicts(run)]


def test_https_under_a_path_is_driven_by_its_own_name_and_left_as_it_was(runs, tmp_path, caplog):
    with staging_server(tmp_path, "/crm", certificate(tmp_path / "own.pem")) as url:
        set_app(f'url = "{url}/"', 'reset = "store"', *STAGING)
        refused = in_process(*RUN)
        assert refused.returncode == 1
        assert "its certificate is not trusted" in refused.stderr

        edit("[[store]]", 'ca = "own.pem"\n[[store]]\nhttp = "/count"\n[[store]]')
        done = in_process(*RUN, "--run-id=r")
    assert [(row["outcome"], row["reset"]) for row in verdicts(runs / "r")] == [("verified", "store")] * 2, done.stderr
    assert f"readproof will write to {url}," in caplog.text
    assert f"overwrite {tmp_path / 'notes.db'}" in caplog.text
    assert notes(tmp_path) == FIRST


def test_two_commands_take_turns_at_each_of_two_servers(runs, tmp_path):
    with staging_server(tmp_path / "a") as a, staging_server(tmp_path / "b") as b:
        undo = "import sqlite3; sqlite3.connect('notes.db').executescript('DELETE FROM notes WHERE id > 1')"
        servers = f'url = [{{ url = "{a}", folder = "a" }}, {{ url = "{b}", folder = "b" }}]'
        set_app(servers, f"reset = [\"{{python}}\", \"-c\", \"{undo}; open('resets', 'a').write('.')\"]", *STAGING)
        with started(*RUN, "--cases=4", "--run-id=x") as x, started(*RUN, "--cases=4", "--run-id=y") as y:
            said = [process.communicate(timeout=300)[1] for process in (x, y)]
    assert outcomes(runs / "x") + outcomes(runs / "y") == ["verified"] * 8, said
    assert "did not work" not in "".join(said)
    assert [notes(tmp_path / name) for name in "ab"] == [FIRST, FIRST]
    assert all(len((tmp_path / name / "resets").read_text()) >= 4 for name in "ab")


def test_a_reset_that_does_nothing_lets_no_agent_at_the_server_again(runs, tmp_path):
    with staging_server(tmp_path) as url:
        set_app(f'url = "{url}"', 'reset = "true"', *STAGING)
        done = in_process(*RUN, "--run-id=r")
    assert done.returncode == 3
    assert outcomes(runs / "r") == ["verified", *["platform_error"] * 3]
    assert f"app.reset did not reset {url}: the store still differs" in verdicts(runs / "r")[-1]["detail"]
    assert len(notes(tmp_path)) == 2


def test_a_program_saves_through_the_proxy_and_a_kill_still_undoes_it(tmp_path):
    Path("agent.py").write_text("""
import os, time
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.connect_over_cdp(os.environ["READPROOF_CDP_URL"]).contexts[0].pages[0]
    page.goto(os.environ["READPROOF_APP_URL"] + "1")
    page.fill("textarea", "Half done.")
    page.click("button")
    time.sleep(600)
""")
    with staging_server(tmp_path / "s", "/crm", certificate(tmp_path / "own.pem")) as url:
        set_app(f'url = "{url}"', 'reset = "store"', 'ca = "own.pem"', *STAGING)
        edit('sqlite = "notes.db"', f'sqlite = "{tmp_path}/s/notes.db"')
        with started(*RUN, "--agent=command", f"--agent-command={sys.executable} agent.py") as run:
            wait_until(lambda: run.poll() is not None or "Half done." in notes(tmp_path / "s"))
            assert run.poll() is None, run.communicate()
            os.killpg(run.pid, signal.SIGKILL)
            run.wait()
            # As the next run does when it starts.
            list(remove_abandoned())
            wait_until(lambda: notes(tmp_path / "s") == FIRST)


def test_a_wrong_address_is_named(tmp_path):
    with staging_server(tmp_path, "/crm") as url:
        set_app(f'url = "{url.replace("crm", "wrong")}"', 'reset = "store"', *STAGING)
        assert "is not ready: /wrong/ answers 404" in (said := in_process(*RUN).stderr)
        assert "Not my path" in said
    assert "nothing listens on its port" in in_process(*RUN).stderr
