"""How often `prepare` runs: once in a command, and with `cache` only after a change."""

import tempfile
from pathlib import Path

import pytest

from readproof.orchestrator.config.cache import cache_key
from readproof.orchestrator.config.experiment import load_experiment
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.runner.plan import identified
from testkit.command import assert_one_clear_line, in_process, verdicts
from tests.support.starter import APP, COMMAND, FILE, edit

RUN = ("run", FILE, "--tasks=add-note", "--screenshots=none")

pytestmark = pytest.mark.usefixtures("starter")


@pytest.fixture(autouse=True)
def temporary(starter, monkeypatch):
    """The folder of temporary files, with an app that starts only if it finds a path that `prepare` wrote down."""
    Path("prepare.sh").write_text('echo once >> "$1"/prepared; touch made; echo "test -e $PWD/made" > check.sh')
    lines = ('prepare = "sh {here}/prepare.sh {here}"', 'setup = "sh check.sh"', "settle = 0")
    edit(COMMAND, "\n".join([COMMAND, *lines, ""]))
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)


def times_prepared():
    return Path("prepared").read_text().count("once")


def test_the_workers_of_a_run_share_one_prepare_and_nothing_stays(runs, temporary):
    done = in_process(*RUN, "--workers=2", "--cases=2", "--run-id=r")
    assert [row["outcome"] for row in verdicts(runs / "r")] == ["verified"] * 2, done.stderr
    assert times_prepared() == 1
    assert not list(temporary.iterdir())


def test_a_cached_template_serves_the_next_command_until_it_is_cleaned_away(runs, temporary):
    edit("settle = 0", "settle = 0\ncache = true")
    assert in_process(*RUN, "--cases=1").returncode == 0
    (cached,) = temporary.glob("*/cached-*")
    peek = f"--agent-command=ls {cached} || echo 'readproof: stopped'"
    done = in_process("run", FILE, "--tasks=unknown-customer", peek, "--run-id=r")
    (verdict,) = verdicts(runs / "r")
    assert (verdict["said"] == "stopped") == (verdict["confinement"] != "off"), done.stderr
    assert times_prepared() == 1
    assert "1 verdict and its evidence" in in_process("verify", "r").stdout
    assert f"Removed cached template {cached}" in in_process("clean").stdout
    assert not list(temporary.iterdir())


def test_the_key_of_the_cache_follows_all_that_prepare_is_given(monkeypatch, caplog):
    def key():
        return cache_key(identified(load_suite(load_experiment(FILE)))[0])

    assert key() is None
    edit("settle = 0", 'settle = 0\ncache = ["dumps"]\ninherit = ["REGION"]')
    assert_one_clear_line(in_process(*RUN), "app.cache: there is no", "dumps")
    Path("dumps").mkdir()
    edit("[owners]", '[secrets]\nPIN = "random"\n[owners]')
    assert key() is None
    assert "the secret PIN is made up anew" in caplog.text
    changes = [
        lambda: monkeypatch.setenv("PIN", "first-pin"),
        lambda: monkeypatch.setenv("PIN", "other-pin"),
        lambda: monkeypatch.setenv("REGION", "north"),
        lambda: Path("dumps/new.sql").write_text(""),
        lambda: edit("once", "twice", Path("prepare.sh")),
        lambda: edit("import", "import ", APP),
        lambda: APP.chmod(0o700),
        lambda: edit("sh {here}", "sh -e {here}"),
    ]
    keys = [(change(), key())[1] for change in changes]
    assert len({*keys, None}) == len(changes) + 1
    edit("Add a", "Make a")
    assert key() == keys[-1]
