"""Rollouts a second: readproof, openadapt-flow and the floor, taking turns on this machine.

python -m benchmarks.speed [--rounds 3] [--plot docs/images/speed.svg]
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path

from benchmarks.command import TASKS, timed_run
from benchmarks.speed.phases import cpu_by_phase
from benchmarks.speed.plot import draw
from readproof.workers.drivers.browser.locate import find_chromium
from testkit.docker import TEST_BASE, docker

HERE = Path(__file__).parent
PEER = "openadapt-flow[harness2]==2.4.0"


def peer_python() -> Path:
    folder = Path(sys.prefix, "peer")
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", PEER], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


def at_its_best(
    python: Path | str, script: str, widths: tuple[int, ...], count: int
) -> tuple[int, Callable[[], float]]:
    def rate(width: int) -> float:
        command = [python, HERE / script, find_chromium(), str(width), str(count)]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    rates = {width: rate(width) for width in widths}
    print(f"{script}, by how many at once: " + ", ".join(f"{width}: {rate:.2f}" for width, rate in rates.items()))
    best = max(rates, key=rates.__getitem__)
    return best, lambda: rate(best)


def has_containers() -> bool:
    """It also has the image built, which happens once on a machine and is no part of a rollout."""
    try:
        if docker("images", "--quiet", TEST_BASE):
            os.environ.setdefault("READPROOF_BASE_IMAGE", TEST_BASE)
    except (OSError, subprocess.CalledProcessError):
        print("No Docker engine answers, so containers are left out.")
        return False
    timed_run(len(TASKS), "--sandbox=docker")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/speed.svg"))
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}; scripted agents with careful instructions")
    threads, peer = at_its_best(peer_python(), "peer.py", (2, 4, 8, 16), 48)
    _, floor = at_its_best(sys.executable, "floor.py", (2, 4, 8), 120)
    firsts = []

    def default() -> float:
        timing = timed_run(400)
        firsts.append(timing.first_verdict)
        return timing.rate

    rows = {
        "the floor: no app, no scoring": floor,
        "readproof": default,
        "readproof --screenshots last": lambda: timed_run(160, "--screenshots=last").rate,
        "readproof --fresh-browser": lambda: timed_run(80, "--fresh-browser").rate,
        **({"readproof --sandbox docker": lambda: timed_run(120, "--sandbox=docker").rate} if has_containers() else {}),
        f"openadapt-flow 2.4.0, {threads} threads": peer,
    }
    rounds = [[measure() for measure in rows.values()] for _ in range(arguments.rounds)]
    rates = dict(zip(rows, zip(*rounds, strict=True), strict=True))
    best, *_, theirs = (statistics.median(taken) for taken in rates.values())
    print("\n| | rollouts a second | range | times the peer | of the floor |\n|---|---:|---:|---:|---:|")
    for name, taken in rates.items():
        rate = statistics.median(taken)
        print(
            f"| {name} | {rate:.2f} | {min(taken):.2f} to {max(taken):.2f} | {rate / theirs:.1f} | {rate / best:.0%} |"
        )
    print(f"\nFrom the command to the first verdict: {statistics.median(firsts):.2f} s (at most {max(firsts):.2f})")
    phases = cpu_by_phase(60)
    print("\n| phase | CPU ms |\n|---|---:|")
    for name, seconds in (phases | {"all": sum(phases.values())}).items():
        print(f"| {name} | {1000 * seconds:.0f} |")
    draw(rates, phases, arguments.plot)
    print(f"\nThe plot is in {arguments.plot}.")


if __name__ == "__main__":
    main()
