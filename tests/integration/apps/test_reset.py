"""Instances that live on between rollouts, and instances that fail."""

import base64
import json
from pathlib import Path

import pytest

from readproof.orchestrator import open_environment
from testkit.command import descendants, in_process, read_jsonl, verdicts
from tests.e2e.test_databases import addresses, write_experiment
from tests.integration.pool.test_environment import ROWS, save_note, starter_experiment
from tests.support.starter import APP, COMMAND, FILE, edit

RUN = ("run", FILE, "--run-id=r", "--tasks=add-note", "--concurrency=1", "--screenshots=none")
UNDO = """reset = ["{python}", "-c", "import sqlite3; sqlite3.connect('notes.db').executescript('%s')"]"""

pytestmark = pytest.mark.usefixtures("starter")


def add(*lines):
    edit(COMMAND, "\n".join([COMMAND, *lines, ""]))


def results(runs, name="r"):
    return [(row["outcome"], row["reset"]) for row in verdicts(runs / name)]


@pytest.mark.parametrize(
    ("line", "kind"), [('reset = "store"', "store"), (UNDO % "DELETE FROM notes WHERE id > 1", "command")]
)
def test_one_instance_serves_every_rollout_and_the_receipts_say_so(runs, line, kind):
    add(line, "settle = 0", 'setup = "echo started >> {here}/starts"')
    done = in_process(*RUN, "--cases=3")
    assert results(runs) == [("verified", "fresh"), ("verified", kind), ("verified", kind)], done.stderr
    assert "warning" not in done.stderr
    assert Path("starts").read_text() == "started\n"
    signed = json.loads(base64.b64decode(read_jsonl(runs / "r/receipts.jsonl")[-1]["payload"]))
    assert signed["verdict"]["reset"] == kind
    assert "Instances: 1 fresh, 2 reset by " in in_process("verify", "r").stdout
    assert descendants(having="app.py") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('reset = "true"', "the store still differs from its first baseline: "),
        ('reset = "echo no such table; exit 4"', "app.reset exited with 4: no such table"),
        ('reset = "echo broken > notes.db"', "The first time, "),
    ],
)
def test_a_reset_that_does_not_work_costs_an_instance_and_no_verdict(runs, line, cause):
    add(line, "settle = 0", "start_seconds = 8" if "broken" in line else "")
    done = in_process(*RUN, "--cases=2")
    assert results(runs) == [("verified", "fresh")] * 2, done.stderr
    assert "app.reset did not work once, so a fresh instance was started instead" in done.stderr
    assert cause in done.stderr


async def test_episodes_that_are_open_together_never_share_an_instance(runs):
    add('reset = "store"', "settle = 0")
    async with open_environment(starter_experiment()) as env:
        for _ in range(2):
            right, idle = [await env.reset("add-note", 0) for _ in range(2)]
            await save_note(right, *ROWS[0])
            assert [(await one.finish("saved")).outcome for one in (idle, right)] == ["false_success", "verified"]
    assert [reset for _, reset in results(runs)] == ["fresh", "fresh", "store", "store"]


def test_an_app_that_answers_500_shows_its_answer_and_its_log_and_can_be_kept(runs):
    add("start_seconds = 5")
    failing = """        print("no such setting: MAIL_HOST", flush=True)
        return self.send_error(500, explain="Settings are <b>missing</b>")
        query("INSERT INTO page_views"""
    edit('        query("INSERT INTO page_views', failing, APP)
    done = in_process(*RUN, "--keep-failed")
    assert done.returncode == 1
    assert "/ answers 500" in done.stderr
    assert "Settings are <b>missing</b>" in done.stderr
    assert done.stderr.count("MAIL_HOST") == 1
    assert "GET /" not in done.stderr
    assert f"its folder is kept in {(kept := runs / '+kept/r/start')}" in done.stderr
    assert (kept / "notes.db").exists()
    assert "MAIL_HOST" in (kept / "readproof-output.log").read_text()


def test_a_redirect_to_the_apps_own_port_works_and_only_a_failed_rollout_is_kept(runs):
    edit('"Location", self.path', '"Location", f"http://localhost:{sys.argv[1]}{self.path}"', APP)
    edit('text = "{text}" }', 'text = "Asked for a receipt." }')
    add("settle = 0")
    done = in_process(*RUN, "--keep-failed")
    assert [outcome for outcome, _ in results(runs)] == ["verified", "wrong_value"], done.stderr
    assert "blocked" not in done.stderr
    (steps,) = runs.glob("r/rollouts/add-note@0-*/1/steps.jsonl")
    assert "Asked for a receipt." in read_jsonl(steps)[-1]["screen"]["text"]
    (kept,) = runs.glob("+kept/r/*/1/notes.db")
    assert b"Prefers mornings." in kept.read_bytes()


def test_a_database_server_is_restored_while_its_app_runs(runs):
    write_experiment("postgresql", app={"reset": "store"})
    done = in_process("run", FILE, "--run-id=r", "--cases=3", "--concurrency=1", "--screenshots=none")
    assert results(runs) == [("verified", "fresh"), ("verified", "store"), ("verified", "store")], done.stderr
    assert len(addresses()) == 2


def test_a_search_keeps_its_instances_from_one_run_to_the_next(provider, runs):
    add('reset = "store"', "settle = 0")
    provider.brain = lambda prompt: json.dumps({"reason": "No.", "action": {"do": "done", "report": "stopped"}})
    flags = ("--tasks=add-note", "--k=1", "--rounds=1", "--concurrency=1", *provider.flags(max_spend=5))
    done = in_process("search", FILE, "--run-id=s", "--screenshots=none", *flags)
    assert done.returncode == 0, done.stderr
    assert {reset for _, reset in results(runs, "s-base")} == {"store"}
