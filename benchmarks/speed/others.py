"""The programs that readproof is timed beside, each in a virtual environment of its own."""

import functools
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path

from readproof.workers.drivers.browser.locate import find_chromium

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PEER = "openadapt-flow[harness2]==2.4.0"
RELEASE = "4a33bc3"


def _environment(name: str, *requirements: str | Path) -> Path:
    """Its folder of programs. It is made once, inside our own environment."""
    folder = Path(sys.prefix, name)
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
        (folder / "installed").touch()
    return folder / "bin"


@functools.cache
def released_source() -> Path:
    (folder := Path(sys.prefix, "release-source")).mkdir(exist_ok=True)
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def released_readproof() -> list[Path]:
    source = released_source()
    return [_environment("release", "--constraint", source / "constraints.txt", source, "django") / "readproof"]


def _rate(python: Path | str, script: str, width: int, count: int) -> float:
    command = [python, HERE / script, find_chromium(), str(width), str(count)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def peer() -> Callable[[], float]:
    """With the number of threads that suits it better."""
    rate = functools.partial(_rate, _environment("peer", PEER) / "python", "peer.py", count=24)
    rates = {width: rate(width) for width in (4, 8)}
    print("peer.py, by how many at once: " + ", ".join(f"{width}: {found:.2f}" for width, found in rates.items()))
    return functools.partial(rate, max(rates, key=rates.__getitem__))


def bare_playwright() -> float:
    return _rate(sys.executable, "floor.py", 4, 80)


def bare_playwright_on_django() -> float:
    return _rate(sys.executable, "django_floor.py", 4, 20)
