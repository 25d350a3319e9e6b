"""Rollouts a second on each app, beside release 0.1.0 and other programs, all taking turns on this machine.

python -m benchmarks.speed [APP ...] [--rounds 3]
"""

import argparse
import os
import platform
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
from benchmarks.speed.phases import cpu_by_phase
from testkit.docker import TEST_BASE, docker

# Each measures a rate. The first is the one that the others are compared with.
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
        "openadapt-flow 2.4.0": others.peer(),
        "readproof": lambda: timed_run(200).rate,
        "readproof 0.1.0": lambda: timed_run(200, program=released).rate,
        "readproof, with `--screenshots last`": lambda: timed_run(80, "--screenshots=last").rate,
        "bare Playwright": others.bare_playwright(),
    }
    if has_docker():
        # An image is built once on a machine, and is no part of a rollout.
        timed_run(len(TASKS), "--sandbox=docker")
        rows["readproof, with `--sandbox docker`"] = lambda: timed_run(80, "--sandbox=docker").rate
    return rows


def django(folder: Path) -> Rows:
    def rate(root: Path, **program: list[Path]) -> Callable[[], float]:
        cases = [str(root / "examples/django/experiment.toml"), "--tasks=create", "--repeats=10"]
        return lambda: timed_run(40, cases=cases, **program).rate

    released = rate(others.released_source(), program=others.released_readproof())
    return {"readproof 0.1.0": released, "readproof": rate(others.ROOT)}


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

    return {"a fresh instance": rate(False, counts[0]), '`reset = "store"`': rate(True, counts[1])}


def wagtail(folder: Path) -> Rows:
    return fresh_and_reset(folder, "wagtail/experiment.toml", "edit", (12, 16))


def compose(folder: Path) -> Rows:
    return fresh_and_reset(folder, "django/compose.toml", "create", (12, 40)) if has_docker() else {}


APPS = {app.__name__: app for app in (mockmed, django, wagtail, compose)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", nargs="*", metavar="APP", help=", ".join(APPS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.apps) - APPS.keys():
        parser.error(f"there is no app {unknown.pop()}")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}; scripted agents and replayed scripts")
    for app in arguments.apps or APPS:
        with tempfile.TemporaryDirectory() as folder:
            rows = APPS[app](Path(folder))
            rounds = [[measure() for measure in rows.values()] for _ in range(arguments.rounds)]
        print(f"\n| {app} | rollouts a second | range | times the first |\n|---|---:|---:|---:|")
        for name, taken in zip(rows, zip(*rounds, strict=True), strict=True):
            rate, first = statistics.median(taken), statistics.median(one[0] for one in rounds)
            print(f"| {name} | {rate:.2f} | {min(taken):.2f} to {max(taken):.2f} | {rate / first:.1f} |", flush=True)
        if app == "mockmed":
            phases = cpu_by_phase(40)
            print("\n| phase | CPU ms |\n|---|---:|")
            for name, seconds in (phases | {"all": sum(phases.values())}).items():
                print(f"| {name} | {1000 * seconds:.0f} |")


if __name__ == "__main__":
    main()
