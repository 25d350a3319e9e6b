"""The labels of our containers, by which a sweep tells a live run's from leftovers."""

from functools import cache
from pathlib import Path

RUN = "readproof.run"
# The scratch folder of the worker that started it, which is locked for as long as that worker is in use.
OWNER = "readproof.owner"
# Where that path has a meaning. Several machines and containers can share one engine.
PLACE = "readproof.place"


@cache
def this_place() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{Path('/proc/self/ns/mnt').stat().st_ino}"


def owner_label(scratch: Path) -> str:
    """A label is UTF-8 text, and a path need not be."""
    return scratch.as_uri()


def labels_for(run_id: str, scratch: Path) -> dict[str, str]:
    return {RUN: run_id, OWNER: owner_label(scratch), PLACE: this_place()}
