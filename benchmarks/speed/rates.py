"""Rollouts a second on each app, beside release 0.1.0 and other programs, which take turns."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import tomlkit

from benchmarks.command import TASKS, timed_run
from benchmarks.speed import others
from testkit.docker import TEST_BASE, docker

# Each measures a rate.
Rows = dict[str, Callable[[], float]]


def has_docker() -> bool:
    try:
        if docker("images", "--quiet", TEST_BASE):
            os.environ.setdefault("READPROOF_BASE_IMAGE", TEST_BASE)
            os.environ.setdefault("BASE_IMAGE", TEST_BASE)
    except (OSError, subprocess.CalledProcessError):
        print("No Docker engine answers, so containers are left out.")
        return False
    # Where `make test-all` puts Compose v2, if Docker has none of its own.
    os.environ["PATH"] = f"{sys.prefix}/compose/bin{os.pathsep}{os.environ['PATH']}"
    return True


def mockmed(folder: Path) -> Rows:
    released = others.released_readproof()
    rows = {
        "peer": others.peer(),
        "readproof": lambda: timed_run(200).rate,
        "release": lambda: timed_run(200, program=released).rate,
        "screenshots": lambda: timed_run(80, "--screenshots=last").rate,
        "floor": others.bare_playwright,
    }
    if has_docker():
        # An image is built once on a machine, and is no part of a rollout.
        timed_run(len(TASKS), "--sandbox=docker")
        rows["docker"] = lambda: timed_run(64, "--sandbox=docker").rate
        timed_run(len(TASKS), "--sandbox=docker", program=released)
        rows["release in docker"] = lambda: timed_run(64, "--sandbox=docker", program=released).rate
    return rows


def django(folder: Path) -> Rows:
    def rate(root: Path, **program: list[Path]) -> Callable[[], float]:
        cases = [str(root / "examples/django/experiment.toml"), "--tasks=create", "--repeats=10"]
        return lambda: timed_run(40, cases=cases, **program).rate

    released = rate(others.released_source(), program=others.released_readproof())
    return {"release": released, "readproof": rate(others.ROOT), "floor": others.bare_playwright_on_django}


def fresh_and_reset(folder: Path, example: str, task: str, counts: tuple[int, int]) -> Rows:
    """These leave out `prepare` and the first instances, which take as long with `reset` as without."""
    source = others.ROOT / "examples" / example
    copy = shutil.copytree(source.parent, folder / source.parent.name)

    def rate(reset: bool, count: int) -> Callable[[], float]:
        experiment = tomlkit.parse(source.read_text())
        experiment["app"].pop("reset", None)
        experiment["app"].update({"reset": "store"} if reset else {})
        (file := copy / f"reset-{reset}.toml").write_text(tomlkit.dumps(experiment))
        return lambda: timed_run(count, cases=[str(file), f"--tasks={task}", f"--cases={count}"]).steady_rate

    return {"fresh": rate(False, counts[0]), "reset": rate(True, counts[1])}


def wagtail(folder: Path) -> Rows:
    return fresh_and_reset(folder, "wagtail/experiment.toml", "edit", (8, 8))


def compose(folder: Path) -> Rows:
    return fresh_and_reset(folder, "django/compose.toml", "create", (8, 24)) if has_docker() else {}


APPS = {app.__name__: app for app in (mockmed, django, wagtail, compose)}


def measure(app: str, rounds: int) -> dict[str, float]:
    """The median of each of the app's rows. Without Docker, those that need it are left out."""
    with tempfile.TemporaryDirectory() as folder:
        rows = APPS[app](Path(folder))
        taken = [[rate() for rate in rows.values()] for _ in range(rounds)]
    by_row = dict(zip(rows, zip(*taken, strict=True), strict=True))
    for name, rates in by_row.items():
        print(f"{app}, {name}: {', '.join(f'{rate:.2f}' for rate in rates)} rollouts a second", flush=True)
    return {name: statistics.median(rates) for name, rates in by_row.items()}
