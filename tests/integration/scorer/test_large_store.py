"""Every command works on a run whose store is large, and so is saved as a baseline file and differences."""

import shutil

import pytest
from starlette.testclient import TestClient

from benchmarks.large_store import size_of, write_experiment
from readproof.cli.viewer.app import viewer_app
from testkit.command import descendants, in_process, started, verdicts, wait_until
from tests.support.databases import marks_for, require
from tests.support.starter import edit

ROWS = 10_000


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=marks_for("postgresql"))])
def file(request, runs):
    if request.param != "sqlite":
        require(request.param)
    edit("[app]", "[app]\nsettle = 0", file := write_experiment(runs.parent, request.param, ROWS, 2))
    return file


def outcomes(run):
    return list({row["case_id"]: row["outcome"] for row in verdicts(run)}.values())


def test_a_run_is_verified_shown_and_regraded(file, runs, home):
    assert in_process("run", file, "--run-id=r", "--screenshots=none").returncode == 0
    assert outcomes(runs / "r") == ["verified"] * 2
    (baseline,) = (runs / "r/baselines").iterdir()
    assert size_of(runs / "r/rollouts") < 30_000 < baseline.stat().st_size
    change = 'city "City 30" -> "Town 1"'
    assert change in " ".join(in_process("show", "r", "move@1").stdout.split())
    viewer = TestClient(viewer_app(runs, home / "signing-key.pub"), base_url="http://localhost")
    assert "City 30" in viewer.get("/rollouts/r?case=move@1").text

    edit("history.insert = true", "", file)
    assert in_process("regrade", "r", "--run-id=strict").returncode == 0
    assert outcomes(runs / "strict") == ["collateral"] * 2
    kept = baseline.read_bytes()
    baseline.unlink()
    assert f"baselines/{baseline.name} is missing" in in_process("verify", "r").stderr
    baseline.write_bytes(kept.replace(b"Contact 77", b"Contact 78", 1))
    for command in ("verify", "regrade"):
        assert f"baselines/{baseline.name} was edited" in in_process(command, "r").stderr
    shutil.rmtree(runs / "r")
    assert "is intact" in in_process("verify", "strict").stdout


@pytest.mark.long
def test_the_doctor_counts_its_rows_and_the_audit_finds_its_noise(file):
    assert f"2 tables with {ROWS} rows" in in_process("doctor", file).stdout
    edit("history.insert = true", "", file)
    assert "history.insert" in in_process("audit", file).stdout


@pytest.mark.long
def test_a_new_reward_worker_judges_by_the_saved_baseline(file, runs):
    with started("run", file, "--run-id=r", "--screenshots=none", "--concurrency=1") as process:
        wait_until(lambda: list(runs.glob("r/rollouts/*/1/steps.jsonl")))
        for worker in descendants(process.pid, "readproof.scorer.reward"):
            worker.kill()
        assert process.wait(240) == 0
    assert outcomes(runs / "r") == ["verified"] * 2
    assert "is intact" in in_process("verify", "r").stdout


def test_no_rollout_starts_on_a_disk_without_room_for_the_baseline_file(runs, monkeypatch):
    usage = shutil.disk_usage(runs.parent)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1_000_000))
    done = in_process("run", write_experiment(runs.parent, "sqlite", ROWS, 1), "--run-id=r")
    assert (done.returncode, verdicts(runs / "r")) == (3, [])
    assert "is full" in done.stdout
