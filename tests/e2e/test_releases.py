"""A run that a release left unfinished resumes in every later one."""

import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from readproof.journal.ledger import read_ledger
from testkit.command import in_process, read_jsonl, readproof, verdicts
from tests.support.starter import edit

CUT_SHORT = Path(__file__).parents[1] / "releases/0.1.0/cut-short"
CAPPED = ("--tasks=mockmed/plain,mockmed/missing,mockmed/sort", "--max-output-tokens=200")
SPENT = Decimal("0.023493")


@pytest.fixture(autouse=True)
def stored(runs, monkeypatch):
    shutil.copytree(CUT_SHORT, runs.parent, dirs_exist_ok=True)
    monkeypatch.setenv("READPROOF_HOME", str(runs.parent / "home"))


def resume(run_id, *flags):
    """Checks that all which was stored is still there, byte for byte. Returns the verdicts that were added."""
    old, new = CUT_SHORT / "runs" / run_id, Path("runs", run_id)
    assert "intact but unfinished" in in_process("verify", run_id).stdout
    done = readproof("run", *flags, f"--run-id={run_id}", "--screenshots=none")
    assert done.returncode == 0, done.stderr
    for file in filter(Path.is_file, old.rglob("*")):
        now = (new / file.relative_to(old)).read_bytes()
        if file.parent == old and file.suffix == ".jsonl":
            assert now.startswith(file.read_bytes()), file
        elif file.name != "head.json":
            assert now == file.read_bytes(), file
    assert f"{run_id} is intact: 3 of 3" in in_process("verify", run_id).stdout
    return {row["case_id"]: (row["attempt"], row["outcome"]) for row in verdicts(new)[len(verdicts(old)) :]}


def test_a_mockmed_run_that_was_killed_during_a_rollout():
    added = resume("killed", "--tasks=mockmed/plain,mockmed/timeout,mockmed/missing")
    assert added == {"mockmed/timeout@0": (2, "duplicate"), "mockmed/missing@0": (1, "wrong_record")}


def test_a_run_on_a_users_app_with_a_store_of_each_kind():
    assert resume("own-app", "starter/experiment.toml") == {"add-note@1": (2, "verified")}


@pytest.mark.parametrize(("days", "outcome"), [(0, "verified"), (1, "wrong_value")])
def test_now_is_when_the_rollout_ran_however_often_it_is_regraded(runs, days, outcome):
    file = Path("starter/experiment.toml")
    edit('text = "{text}" } }', f'text = "{{text}}", created_at = {{ now = true, days = {days} }} }} }}', file)
    for source, new in (("own-app", "second"), ("second", "third")):
        done = in_process("regrade", source, file, f"--run-id={new}")
        assert done.returncode == 0, done.stderr
        assert {row["case_id"]: row["outcome"] for row in verdicts(runs / new)}["add-note@0"] == outcome


def test_a_model_run_that_its_cap_stopped(provider, runs):
    assert "Ledger: not signed" in in_process("verify", "capped").stdout
    added = resume("capped", *CAPPED, *provider.flags(max_spend=1))
    assert added == {"mockmed/sort@0": (2, "verified"), "mockmed/missing@0": (1, "safe_stop")}
    assert read_ledger(runs / "capped/ledger.jsonl").spent == SPENT + provider.bill
    old_entries = len(read_jsonl(CUT_SHORT / "runs/capped/ledger.jsonl"))
    assert f"a resume found {old_entries} of the signed ones unsigned" in in_process("verify", "capped").stdout
    (runs / "capped/ledger-head.json").unlink()
    assert in_process("verify", "capped").returncode == 1


def test_what_that_run_spent_still_counts_against_its_cap(provider):
    done = in_process("run", *CAPPED, "--run-id=capped", "--screenshots=none", *provider.flags(max_spend="0.04"))
    assert done.returncode == 3, done.stderr
    assert "$0.0235 is spent" in done.stdout
    assert provider.calls == []
