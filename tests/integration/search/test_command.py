"""A search whose proposer is a program. The rollouts are fakes, and the program and its confinement are real."""

import json
import shutil

import pytest

from readproof.journal.ledger import read_ledger
from testkit.command import in_process, read_jsonl
from testkit.provider import texts
from tests.support.fake_rollouts import fake_rollouts  # noqa: F401
from tests.support.programs import PROGRAMS

SEARCH = ("search", "--run-id=s", "--tasks=mockmed/plain,mockmed/lookalike", "--k=1", "--rounds=1", "--held-out=8")

pytestmark = pytest.mark.usefixtures("fake_rollouts")


def summary(runs):
    return json.loads((runs / "s/summary.json").read_text())


def test_a_program_edits_the_files_and_its_calls_are_capped_and_scrubbed(runs, provider, monkeypatch):
    monkeypatch.setenv("MINE", "passed on")
    provider.brain = lambda prompt: "Fine."
    shutil.copy(PROGRAMS / "proposer.py", "edit.py")
    model = {f"proposer-{key}": value for key, value in provider.settings().items() if key != "send_unscrubbed"}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in model.items()]
    command = (*SEARCH, f"--proposer-command={{python}} edit.py {runs}", *flags, "--max-spend=5", "--scrub")
    done = in_process(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "proposes for the scripted agent" in done.stderr
    assert summary(runs)["adopted"]
    assert '+when = { do = "click", control = "Open chart" }' in (runs / "s/best.diff").read_text()
    assert read_jsonl(runs / "library.jsonl")[0]["cue"] == "Rows look alike"

    first, *_, composed = (json.loads(candidate["notes"]) for candidate in summary(runs)["candidates"][1:])
    assert first["journal"] == []
    assert first["own"] == "passed on"
    assert "traces/current/001.txt" in first["files"]
    assert "traces/edit-1/harness.diff" in composed["files"]
    assert not any("lookalike" in path.read_text() for path in runs.glob("s/replies/*"))
    assert all("[TASK]" in (text := texts(call.body)[0]) and "Name_" in text for call in provider.calls)
    assert read_ledger(runs / "s/ledger.jsonl").spent == provider.bill > 0

    calls = len(provider.calls)
    (runs / "s/explored.json").unlink()
    assert in_process(*command).stdout == done.stdout
    assert len(provider.calls) == calls


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo Not signed in; exit 4", "exited with 4: Not signed in"),
        ("no-such-program", "{here} stands for yours"),
        ("sleep 600", "ran for 0.5 seconds (--proposer-timeout)"),
    ],
)
def test_a_program_that_fails_ends_the_search_and_nothing_is_stored_for_it(runs, command, cause):
    timeout = "--proposer-timeout=0.5" if command.startswith("sleep") else "--proposer-timeout=600"
    done = in_process(*SEARCH, f"--proposer-command={command}", timeout, "--confine=off")
    assert done.returncode == 3, done.stderr
    assert cause in done.stdout
    assert not list(runs.glob("s/replies/*"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("touch harness/check.py; echo pass > harness/check.py", "'check.py' is not a harness file"),
        ("ln -sf /etc/hostname harness/guards.toml", "harness/guards.toml is not an ordinary file"),
        (r"printf '\377' > harness/AGENTS.md", "harness/AGENTS.md is not UTF-8"),
        ("ln -s loop harness/loop", "harness/loop is not an ordinary file"),
        ("mkdir s; ln -s ../s harness/skills", "harness/skills is not an ordinary file"),
        (f"ln -s {'a' * 300} harness/long", "its files cannot be read"),
        ("mkfifo harness/guards.toml", "harness/guards.toml is not an ordinary file"),
        ("truncate -s 50G harness/AGENTS.md", "harness/AGENTS.md is longer than the limit"),
        (r"printf 'Stop.\0\0' > harness/AGENTS.md", "harness/AGENTS.md is not text"),
        ('rm -rf "$PWD"', "AGENTS.md is empty"),
        ("rm -rf harness", "AGENTS.md is empty"),
    ],
    ids=range(11),
)
def test_what_a_program_should_not_leave_is_sent_back(runs, command, cause):
    assert in_process(*SEARCH, f"--proposer-command={command}", "--confine=off").returncode == 0
    assert cause in summary(runs)["candidates"][1]["error"]
