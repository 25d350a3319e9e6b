"""Mistakes in a command line that are caught before any work starts."""

import socket

import pytest

from testkit.command import assert_one_clear_line, in_process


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
    ],
    ids=lambda value: " ".join(value)[:30],
)
def test_bad_input_is_one_line_and_starts_nothing(tmp_path, monkeypatch, flags, env, words):
    monkeypatch.chdir(tmp_path)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "bare").mkdir()
    (tmp_path / "blank").mkdir()
    (tmp_path / "blank" / "AGENTS.md").write_text("\ufeff \r\n")
    (tmp_path / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    assert_one_clear_line(in_process("run", *flags), *words)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_clear_line(in_process("view", "--port", taken.getsockname()[1]), "it is in use")
