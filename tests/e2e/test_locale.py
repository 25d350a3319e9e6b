"""Folders with non-ASCII names, under a locale that is not UTF-8."""

import os
from pathlib import Path

from testkit.command import assert_one_clear_line, in_process, readproof, verdicts
from tests.support.starter import FILE, edit

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_a_run_gives_the_same_results(starter):
    Path("harness").rename("consignes-été")
    edit('harness = "harness"', 'harness = "consignes-été"')
    flags = ("--runs=résultats/実行", "--run-id=r", "--tasks=add-note", "--cases=1", "--screenshots=none")
    done = readproof("run", FILE, *flags, env=ASCII)
    assert done.returncode == 0, done.stderr
    assert "résultats/実行" in done.stdout
    assert [verdict["outcome"] for verdict in verdicts(Path("résultats/実行/r"))] == ["verified"]
    assert in_process("verify", "r", flags[0]).returncode == 0


def test_a_folder_whose_name_is_not_utf8_is_named(tmp_path, monkeypatch):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    monkeypatch.chdir(folder)
    assert_one_clear_line(in_process("run"), "caf", "rename it in UTF-8")
