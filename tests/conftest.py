import fcntl
import os
import secrets
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from testkit.command import in_process, readproof
from testkit.docker import TEST_BASE, containers, docker
from testkit.provider import KEYS, Provider

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test also waits. Beyond that, each only repeats the imports."""
    return min((os.cpu_count() or 1) + 1, 8)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One folder for all of the processes that run tests."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def home(shared, tmp_path_factory):
    """A signing key of the tests' own, and a path on which workers find the test apps and agents."""
    (folder := shared / "home").mkdir(exist_ok=True)
    links = tmp_path_factory.mktemp("path")
    (links / "tests").symlink_to(Path(__file__).parent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("READPROOF_HOME", str(folder))
        patch.setenv("PYTHONPATH", str(links), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
        yield folder


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """The default journal folder, with the test standing in the folder above it."""
    monkeypatch.chdir(tmp_path)
    return tmp_path / "runs"


@pytest.fixture
def starter(runs):
    """The files of `readproof init`, in the folder that the test stands in."""
    assert in_process("init").returncode == 0


@pytest.fixture(scope="session")
def engine():
    """Tests never pull, so the base image has to be there."""
    if not shutil.which("docker") or not docker("info", "--format={{.ServerVersion}}", check=False).strip():
        pytest.skip("needs a Docker engine, and none answers")
    base = os.environ.get("READPROOF_BASE_IMAGE") or TEST_BASE
    if not docker("images", "--quiet", base):
        pytest.skip(f"needs the image {base}: run scripts/get-docker-test-tools, or set READPROOF_BASE_IMAGE to one")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("READPROOF_BASE_IMAGE", base)
        yield base


@pytest.fixture
def compose_program(engine, monkeypatch):
    """Puts Compose v2 on the path, if Docker has none of its own."""
    if not docker("compose", "version", check=False):
        if not (own := Path(__file__).parents[1] / ".venv/compose/bin/docker-compose").exists():
            pytest.skip("needs Compose v2: run scripts/get-long-test-tools")
        monkeypatch.setenv("PATH", str(own.parent), prepend=os.pathsep)


@pytest.fixture
def run_id():
    """One of its own for each test, since all tests share the engine."""
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture(params=["process", "docker"])
def sandbox(request, run_id):
    if request.param == "docker":
        request.getfixturevalue("engine")
    yield request.param
    assert request.param == "process" or containers(run_id) == []


@pytest.fixture
def provider(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    with Provider() as server:
        yield server


@pytest.fixture(scope="session")
def journal(home, shared):
    """Two real runs, `base` and `careful`, over three seeds. Copy them before changing anything."""
    runs = shared / "journal"
    with (shared / "journal.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for harness in ("base", "careful"):
            if not (runs / f"{harness}.err").exists():
                done = readproof("run", "--runs", runs, "--run-id", harness, "--harness", harness, "--repeats", 3)
                assert done.returncode == 0, done.stderr
                (runs / f"{harness}.out").write_text(done.stdout)
                (runs / f"{harness}.err").write_text(done.stderr)
    return runs
