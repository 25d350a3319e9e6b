"""`docker compose up` in a fresh copy of the repository that belongs to an ordinary user."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from testkit.command import in_process, verdicts, wait_until
from testkit.docker import containers, docker

ROOT = Path(__file__).parents[2]
OWNER = os.getuid() or 1234

pytestmark = pytest.mark.long


@pytest.fixture
def compose(engine, tmp_path, run_id):
    own = ROOT / ".venv/compose/bin/docker-compose"
    program = ["docker", "compose"] if docker("compose", "version", check=False) else [own] if own.exists() else None
    if program is None:
        pytest.skip("needs Compose v2: run scripts/get-long-test-tools")
    clone = tmp_path / "clone"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "runs", ".readproof", ".env")
    )
    os.chown(clone, OWNER, -1)

    def start(*arguments, **variables):
        env = os.environ | {"READPROOF_RUN_ID": run_id, "READPROOF_PORT": "0"} | variables
        command = [*program, "--project-name=readproof-test", *arguments]
        return subprocess.Popen(
            command, cwd=clone, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    yield clone, start
    start("down", "--timeout=1").communicate()


def finish(process, code=0):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == code, output
    return output


def history(address):
    def fetch():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/", trust_env=False).text

    return wait_until(fetch)


def test_up_searches_stops_gracefully_resumes_and_ends(compose, run_id):
    clone, start = compose
    runs = clone / "runs"
    flags = {"READPROOF_FLAGS": "--tasks=mockmed/lookalike --k=1 --rounds=1 --held-out=6"}
    finish(start("build"))
    first = start("up", **flags)
    wait_until(lambda: first.poll() is not None or list(runs.glob("*/runs/*/rollouts/*/*/before.json")), 300)
    assert containers(run_id)
    address = finish(start("port", "viewer", "8484")).split()[-1]
    assert address.startswith("127.0.0.1:")
    assert "● running" in history(address)
    finish(start("stop"))
    assert "it was asked to stop" in first.communicate(timeout=60)[0]
    assert containers(run_id) == []
    assert len(list(runs.glob("*/runs/*/rollouts/*/*"))) == sum(len(verdicts(run)) for run in runs.glob("*/runs/*"))

    assert "Adopted" in finish(start("up", "--exit-code-from=readproof", "readproof", **flags))
    finish(start("up", "--detach", "viewer"))
    assert "✓ adopted" in history(finish(start("port", "viewer", "8484")).split()[-1])
    assert json.loads((runs / run_id / "summary.json").read_text())["adopted"]
    assert {row["attempt"] for run in runs.glob("*/runs/*") for row in verdicts(run)} == {1}
    assert {path.stat().st_uid for path in (runs, *runs.rglob("*"))} == {OWNER}
    key = clone / ".readproof/signing-key.pub"
    assert in_process("verify", f"{run_id}-final", "--runs", runs, "--key", key).returncode == 0
    assert containers(run_id) == []

    (clone / "my test.toml").write_text('tasks = ["mockmed/sort"]\nmax_steps = 7\n')
    variables = {
        "READPROOF_COMMAND": "run",
        "READPROOF_EXPERIMENT": "my test.toml",
        "READPROOF_RUN_ID": "paid",
        "READPROOF_MODEL": "openai/some-model",
        "READPROOF_PRICE": "1,2",
        "READPROOF_MAX_SPEND": "0.75",
        "READPROOF_FLAGS": "--dry-run --scrub",
    }
    plan = finish(start("run", "--rm", "--no-TTY", "readproof", **variables))
    for word in ("mockmed/sort", "openai/some-model", "$0.75"):
        assert word in plan
