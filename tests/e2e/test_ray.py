"""`--executor ray` on a real cluster of two nodes, which cannot see the journal."""

import ipaddress
import shutil
import socket
import subprocess
from collections import Counter
from decimal import Decimal

import psutil
import pytest

from readproof.journal.ledger import read_ledger
from testkit.command import (
    assert_one_clear_line,
    descendants,
    in_process,
    read_jsonl,
    readproof,
    started,
    verdicts,
    wait_until,
)
from tests.support.cluster import two_nodes


@pytest.fixture
def cluster():
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    with two_nodes() as cluster:
        yield cluster


def judged(run):
    return sorted([row[key] for key in ("case_id", "outcome", "reward", "steps", "found")] for row in verdicts(run))


def workers(cluster):
    return descendants(cluster.process.pid, "-m readproof.workers /")


def assert_same_verdicts_as_here(cluster, runs, journal):
    done = readproof(
        "run", "--executor=ray", "--workers=2", "--repeats=3", "--runs", runs, "--run-id=same", env=cluster.env
    )
    assert done.returncode == 0, done.stderr
    assert judged(runs / "same") == judged(journal / "base")
    assert "is intact: 18 of 18" in in_process("verify", "same", "--runs", runs).stdout
    for name in ("steps.jsonl", "*.png"):
        assert len(list(runs.glob(f"same/rollouts/*/*/{name}"))) == 18
    log = read_jsonl(runs / "same" / "log.jsonl")
    assert sum(line["event"] == "process started" and "node" in line for line in log) == 2
    assert workers(cluster) == []


def assert_own_apps_are_read_on_their_node(cluster, runs, tmp_path):
    assert in_process("init", tmp_path / "mine").returncode == 0
    done = readproof(
        "run", tmp_path / "mine/experiment.toml", "--executor=ray", "--runs", runs, "--run-id=own", env=cluster.env
    )
    assert done.returncode == 0, done.stderr
    assert {row["status"] for row in verdicts(runs / "own")} == {"PASS"}
    only_here = shutil.copytree(tmp_path / "mine", cluster.apart / "mine")
    refused = readproof("run", only_here / "experiment.toml", "--executor=ray", "--runs", runs, env=cluster.env)
    assert_one_clear_line(refused, "app.py is missing", "every node")


def assert_a_lost_node_costs_only_attempts(cluster, runs, provider):
    provider.latency, run = 0.3, runs / "lost"
    command = ("run", "--executor=ray", "--workers=2", "--concurrency=4", "--repeats=3", "--screenshots=none")
    command += ("--runs", runs, "--run-id=lost")
    with started(*command, *provider.flags(max_spend="0.2"), env=cluster.env) as process:
        wait_until(lambda: len(provider.calls) > 8)
        assert len(workers(cluster)) == 2
        for member in (psutil.Process(process.pid), *descendants(process.pid), *descendants(cluster.process.pid)):
            assert_only_on_loopback(member)
        cluster.kill_a_node()
        out, _ = process.communicate(timeout=240)
    assert process.returncode == 3
    assert "cap of" in out
    assert "raylet" not in out
    assert provider.bill <= read_ledger(run / "ledger.jsonl").spent <= Decimal("0.2")
    assert "platform_error" in {row["outcome"] for row in verdicts(run)}

    assert readproof(*command, *provider.flags(max_spend=2), env=cluster.env).returncode == 0
    counted = Counter(row["case_id"] for row in verdicts(run) if row["status"] not in ("ERROR", "BLOCKED"))
    assert list(counted.values()) == [1] * 18
    assert {row["status"] for row in verdicts(run)} <= {"PASS", "ERROR", "BLOCKED"}
    assert "is intact: " in in_process("verify", "lost", "--runs", runs).stdout
    assert provider.bill <= read_ledger(run / "ledger.jsonl").spent
    assert workers(cluster) == []


def assert_only_on_loopback(process):
    try:
        listening = [found.laddr.ip for found in process.net_connections() if found.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening), process.cmdline()


@pytest.mark.long
def test_a_cluster_grades_as_this_machine_does_and_survives_a_lost_node(cluster, journal, provider, tmp_path):
    """One test, since a cluster takes long to start and the last part breaks it."""
    runs = cluster.apart / "runs"
    assert_same_verdicts_as_here(cluster, runs, journal)
    assert_own_apps_are_read_on_their_node(cluster, runs, tmp_path)
    assert_a_lost_node_costs_only_attempts(cluster, runs, provider)


def test_no_cluster_is_a_clear_error_and_leaves_no_run(runs):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{nobody.getsockname()[1]}"
        assert_one_clear_line(readproof("run", "--ray-address", address), address, "ray start")
    assert_one_clear_line(readproof("run", "--ray-address", "ray://head"), "HOST:PORT")
    assert not runs.exists()
