"""`doctor` names what is wrong, and how to fix it."""

import socket

import pytest

from testkit.command import in_process
from tests.support.starter import COMMAND, FILE, edit


def findings(done):
    lines = (line.split(maxsplit=2) for line in done.stdout.splitlines() if line[:1].islower())
    return {name: (status, detail) for status, name, detail in lines}


def test_a_file_that_works_has_no_problem_though_docker_is_missing(starter, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-to-be-shown")
    edit("harness =", 'model = "openai/gpt-5.4-mini"\nharness =')

    done = in_process("doctor", FILE)

    assert done.returncode == 0, done.stdout
    found = findings(done)
    assert [found[name][0] for name in ("browser", "confinement", "app", "tasks", "model")] == ["ok"] * 5
    assert found["store"] == ("ok", "it has 3 tables with 5 rows in all")
    assert found["docker"][0] == "note"
    assert "not-to-be-shown" not in done.stdout


def test_without_a_file_the_built_in_app_is_started(runs):
    done = in_process("doctor")
    assert (done.returncode, findings(done)["store"][0]) == (0, "ok"), done.stdout


@pytest.mark.parametrize(
    ("old", "new", "name", "words"),
    [
        (COMMAND, 'command = "echo No such module; exit 3 # {port}"', "app", "| No such module"),
        ('"notes.db"', '"note.db"', "store", "note.db"),
        ('insert = "notes"', 'insert = "nodes"', "tasks", "did you mean notes?"),
        ("seed =", "sede =", "experiment", "did you mean seed?"),
        ("harness =", 'chromium = "/no/browser"\nharness =', "browser", "no browser at"),
    ],
)
def test_a_fault_is_named_with_its_fix(starter, old, new, name, words):
    edit(old, new)

    done = in_process("doctor", FILE)

    assert done.returncode == 2
    assert [key for key, (status, _) in findings(done).items() if status == "problem"] == [name]
    assert words in done.stdout
    assert "Fix: " in done.stdout.partition(f"problem  {name}")[2]


def test_a_model_without_a_key_or_a_server_is_a_problem(starter, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    edit("harness =", 'chromium = "/no/browser"\nmodel = "openai/gpt-5.4-mini"\nharness =')
    status, detail = findings(in_process("doctor", FILE))["model"]
    assert (status, "OPENAI_API_KEY" in detail) == ("problem", True)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        edit("harness =", f'base_url = "http://127.0.0.1:{unused.getsockname()[1]}/v1"\nprice = "0,0"\nharness =')
        status, detail = findings(in_process("doctor", FILE))["model"]
    assert (status, "nothing answers" in detail) == ("problem", True)
