"""Whole runs with a container for each rollout."""

import base64
import json
import subprocess
import threading

import anyio
import pytest

from readproof.orchestrator import Experiment, run
from readproof.workers.sandbox.docker.launchers import SPARES
from testkit.command import assert_one_clear_line, read_jsonl, readproof, started, verdicts, wait_until
from testkit.docker import containers, docker, inspect, meddled_engine
from tests.support.toy import run_toy

DOCKER = ("run", "--sandbox=docker", "--screenshots=none")

pytestmark = pytest.mark.usefixtures("runs")


def test_with_no_engine_it_says_so_and_names_the_other_sandbox(runs):
    done = readproof(*DOCKER, env={"DOCKER_HOST": f"unix://{runs}.sock"})
    assert_one_clear_line(done, "no Docker engine", "--sandbox process")
    assert_one_clear_line(readproof(*DOCKER, env={"DOCKER_HOST": "ssh://box"}), "unix://", "--sandbox process")
    assert not runs.exists()


def test_a_base_that_will_not_do_is_named(engine, runs):
    done = readproof(*DOCKER, env={"READPROOF_BASE_IMAGE": "Not A Name"})
    assert_one_clear_line(done, "could not be built on Not A Name", "READPROOF_BASE_IMAGE")


async def test_the_verdicts_are_those_of_the_process_sandbox_and_the_receipts_name_the_image(engine, journal, run_id):
    seen, most = set(), 0

    def look(progress):
        nonlocal most
        seen.update(now := containers(run_id))
        most = max(most, len(now))

    result = await run(Experiment(run_id=run_id, sandbox="docker", concurrency=2, workers=1), on_progress=look)
    ours, theirs = (
        {row["case_id"]: (row["outcome"], row["checks"]) for row in verdicts(path) if row["seed"] == 0}
        for path in (result.path, journal / "base")
    )
    assert ours == theirs
    assert result.warnings == ()
    assert containers(run_id) == []
    assert most <= 2 + SPARES
    assert len(seen) > 2 + SPARES
    receipts = [json.loads(base64.b64decode(line["payload"])) for line in read_jsonl(result.path / "receipts.jsonl")]
    (image,) = {receipt["digests"]["image"] for receipt in receipts}
    assert inspect(image)["Id"] == image
    assert inspect(image)["RepoTags"][0].startswith("readproof-copy:")


@pytest.mark.long
async def test_forty_at_once_over_two_runs_each_reach_their_own_instance(engine, tmp_path, run_id):
    async def half(name):
        result = await run_toy(tmp_path, "good", run_id=name, sandbox="docker", repeats=20, concurrency=20, workers=1)
        assert [(row["attempt"], row["outcome"]) for row in verdicts(result.path)] == [(1, "verified")] * 20

    async with anyio.create_task_group() as tasks:
        for name in (run_id, f"{run_id}-b"):
            tasks.start_soon(half, name)


async def test_a_removal_that_fails_is_reported_and_the_verdict_stands(engine, tmp_path, run_id, monkeypatch):
    with meddled_engine(lambda call: call.startswith("DELETE")) as host, monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", host)
        result = await run_toy(tmp_path, "good", run_id=run_id, sandbox="docker")
    assert result.outcomes == {"verified": 1}
    assert result.ended_early is None
    assert "was not removed: Docker: device busy" in result.warnings[0]
    readproof("clean")
    wait_until(lambda: not containers(run_id))


@pytest.mark.parametrize(
    "step", ["/start", *(pytest.param(step, marks=pytest.mark.long) for step in ("/create", "/attach"))]
)
def test_what_a_kill_during_start_up_leaves_is_swept_at_the_next_start(engine, runs, run_id, step):
    reached, killed = threading.Event(), threading.Event()

    def hold(call):
        if step in call and not killed.is_set():
            reached.set()
            killed.wait(60)
        return False

    command = (*DOCKER, f"--run-id={run_id}", "--tasks=mockmed/plain")
    with meddled_engine(hold) as host:
        with started(*command, env={"DOCKER_HOST": host}):
            assert reached.wait(60)
        killed.set()
    assert readproof(*command).returncode == 0
    assert containers(run_id) == []


def test_clean_removes_leftovers_and_spares_a_live_run_and_other_peoples_things(engine, tmp_path, run_id):
    scratch = tmp_path / "tmp"
    for name in ("readproof-scratch-abcd1234/instance", "readproof-mine"):
        (scratch / name).mkdir(parents=True)
    env = {"TMPDIR": str(scratch)}
    command = (*DOCKER, f"--run-id={run_id}", "--repeats=1000", "--concurrency=1", "--harness=careful")
    with started(*command, env=env) as live:
        wait_until(lambda: verdicts(tmp_path / "runs" / run_id))
        assert not (scratch / "readproof-scratch-abcd1234").exists()
        (scratch / "readproof-scratch-efgh5678").mkdir()
        labels = wait_until(lambda: docker("ps", "--format={{.Labels}}", f"--filter=label=readproof.run={run_id}"))
        place = next(label for label in labels.splitlines()[0].split(",") if label.startswith("readproof.place"))
        owner = f"readproof.owner={(scratch / 'gone').as_uri()}"
        foreign = docker("create", f"--label={owner}", "--label=readproof.place=elsewhere", engine, "true").strip()
        left = docker("create", f"--label={owner}", f"--label={place}", engine, "true").strip()
        try:
            assert "Would remove folder" in readproof("clean", "--dry-run", env=env).stdout
            assert f"Removed folder {scratch}/readproof-scratch-efgh5678" in readproof("clean", env=env).stdout
            everything = docker("ps", "--all", "--quiet", "--no-trunc")
            assert left not in everything
            assert foreign in everything
        finally:
            subprocess.run(["docker", "rm", foreign, left], capture_output=True)
        live.terminate()
        live.communicate(timeout=60)
    assert {row["status"] for row in verdicts(tmp_path / "runs" / run_id)} == {"PASS"}
    assert [path.name for path in scratch.iterdir()] == ["readproof-mine"]
