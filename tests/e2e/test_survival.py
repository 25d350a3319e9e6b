"""Signals, kills and a full disk, in both sandboxes."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest

from readproof.common.process.managed import is_alive
from testkit.command import descendants, in_process, readproof, started, verdicts, wait_until
from testkit.docker import containers, docker

pytestmark = pytest.mark.usefixtures("runs")
DOCKER_IS_LONG = pytest.mark.parametrize(
    "sandbox", ["process", pytest.param("docker", marks=pytest.mark.long)], indirect=True
)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield tmp_path / "tmp"
    assert list((tmp_path / "tmp").iterdir()) == []


def command(sandbox, run_id, repeats=2):
    flags = {"run-id": run_id, "sandbox": sandbox, "repeats": repeats, "concurrency": 2, "screenshots": "none"}
    return ("run", *(f"--{name}={value}" for name, value in flags.items()))


def send(process, *signals):
    for number in signals:
        os.killpg(process.pid, number)
        while number != signal.SIGKILL and (line := process.stderr.readline()) and "Stop" not in line:
            assert "Traceback" not in line
    assert "Traceback" not in process.communicate(timeout=60)[1]


def assert_graded_once(run, cases):
    graded = [row["case_id"] for row in verdicts(run) if row["status"] != "ERROR"]
    assert len(graded) == len(set(graded)) == cases
    assert f"is intact: {cases} of {cases}" in in_process("verify", run.name, "--runs", run.parent).stdout


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGINT] * 2], ids=["once", "twice"])
def test_ctrl_c_while_the_browser_starts(scratch, sandbox, run_id, signals):
    with started(*command(sandbox, run_id)) as process:
        family = wait_until(lambda: descendants(process.pid, "--remote-debugging-pipe")) + descendants(process.pid)
        send(process, *signals)
    assert process.returncode == 130
    assert list(filter(is_alive, family)) == []


@DOCKER_IS_LONG
def test_drained_stopped_and_killed_in_turn_a_run_resumes_and_loses_nothing(scratch, runs, sandbox, run_id):
    run, before = runs / run_id, []
    for signals, code in (([signal.SIGTERM], 143), ([signal.SIGINT] * 2, 130), ([signal.SIGKILL], -9)):
        with started(*command(sandbox, run_id)) as process:
            wait_until(lambda before=before: len(verdicts(run)) > len(before))
            family = descendants(process.pid)
            send(process, *signals)
        if code == -9:
            wait_until(lambda family=family: not any(map(is_alive, family)))
            wait_until(lambda: sandbox == "process" or not containers(run_id, "running"))
        else:
            assert list(filter(is_alive, family)) == []
            assert list(scratch.iterdir()) == []
            assert sandbox == "process" or containers(run_id) == []
        assert process.returncode == code
        assert verdicts(run)[: len(before)] == before
        before = verdicts(run)
        if code == 143:
            assert len(before) == len(list(run.glob("rollouts/*/*")))
        assert "intact but unfinished" in in_process("verify", run_id).stdout
    # The sandbox changes no result, so it is no part of a run's identity.
    assert in_process(*command("process", run_id)).returncode == 0
    assert readproof("clean").returncode == 0
    assert_graded_once(run, 12)


@pytest.mark.long
def test_a_killed_worker_and_killed_containers_cost_only_attempts(scratch, engine, runs, run_id):
    with started(*command("docker", run_id, 1)) as process:
        wait_until(lambda: verdicts(runs / run_id))
        docker("kill", *containers(run_id, "running"), check=False)
        wait_until(lambda: verdicts(runs / run_id)[2:])
        for worker in descendants(process.pid, "-m readproof.workers /"):
            worker.kill()
        process.communicate(timeout=120)
    assert process.returncode == 0
    assert containers(run_id) == []
    assert "platform_error" in {row["outcome"] for row in verdicts(runs / run_id)}
    assert_graded_once(runs / run_id, 6)


def test_a_worker_whose_agent_blocks_still_dies_with_the_orchestrator(scratch, tmp_path):
    script = "import anyio, pathlib; from tests.support.toy import run_toy; anyio.run(run_toy, pathlib.Path(), 'block')"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        wait_until((tmp_path / "flag").exists)
        family = descendants(process.pid)
        process.kill()
    wait_until(lambda: not any(map(is_alive, family)))


@contextmanager
def small_disk(path):
    path.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(path, leaving):
    with path.open("wb") as file:
        disk = os.statvfs(path)
        os.posix_fallocate(file.fileno(), 0, max(1, disk.f_bavail * disk.f_frsize - leaving))


@pytest.mark.parametrize("leaving", [0, 400_000], ids=["all at once", "nearly"])
def test_a_full_disk_stops_a_run_and_it_resumes_later(scratch, runs, run_id, leaving):
    with small_disk(runs):
        with started(*command("process", run_id)) as process:
            wait_until(lambda: verdicts(runs / run_id))
            process.send_signal(signal.SIGSTOP)
            wait_until(lambda: filled(runs / "ballast", leaving))
            process.send_signal(signal.SIGCONT)
            out, err = process.communicate(timeout=60)
        assert process.returncode == 3
        assert "Traceback" not in err
        assert "is full" in out or "No space left" in out
        if leaving:
            assert len(verdicts(runs / run_id)) == len(list(runs.glob("*/rollouts/*/*")))
        assert in_process(*command("process", run_id)).returncode == 3
        (runs / "ballast").unlink()
        assert in_process(*command("process", run_id)).returncode == 0
        assert_graded_once(runs / run_id, 12)


def filled(path, leaving):
    try:
        fill(path, leaving)
    except OSError:  # The reward worker took a block in between.
        return False
    return True


@DOCKER_IS_LONG
def test_a_full_disk_stops_a_search_and_it_resumes_later(scratch, runs, sandbox, run_id):
    search = ("search", *command(sandbox, run_id, 1)[1:], "--tasks=mockmed/sort", "--k=1", "--rounds=1", "--held-out=1")
    with small_disk(runs):
        with started(*search) as process:
            wait_until(lambda: list(runs.glob("*/runs/*/rollouts/*/*/after.json")))
            wait_until(lambda: filled(runs / "ballast", 0))
            out, err = process.communicate(timeout=60)
        assert process.returncode == 3
        assert "Traceback" not in err
        assert "is full" in out + err or "No space left" in out + err
        (runs / "ballast").unlink()
        assert in_process(*search).returncode == 0
        assert [row["outcome"] for row in verdicts(runs / f"{run_id}-final")] == ["verified"]
