"""The file system that a confined program sees, as arguments for bubblewrap."""

import os
import site
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from readproof.journal.folder import RunFolder
from readproof.workers.confinement.spec import ConfinementSpec

Access = Literal["write", "read", "none"]

_ROOT, _DEVICES = Path("/"), Path("/dev")
# Each starts programs on request, and those would be unconfined.
_SYSTEM_SOCKETS = ("docker.sock", "docker", "containerd", "podman", "systemd/private", "dbus/system_bus_socket", "bus")
_GPUS = ("nvidia*", "dri", "kfd", "dxg")
# Xvfb compiles its keyboard map there.
_KEYMAPS = Path("/var/lib/xkb")


def access_rules(spec: ConfinementSpec, scratch: Path, own: Path) -> dict[Path, Access]:
    """What may be done under each path. `scratch` is the worker's folder, and `own` the rollout's folder in that."""
    folder, journal = Path(spec.folder).resolve(), Path(spec.journal)
    # A journal that holds the agent's folder may hold other files of the user's, so its runs are hidden one by one.
    runs = filter(_is_run, journal.iterdir()) if folder.is_relative_to(journal) else [journal]
    sockets = [*_system_sockets(), *(_bound_sockets() if spec.mode == "strict" else ())]
    layers: list[tuple[Access, list[str | Path]]] = [
        ("read" if spec.mode == "strict" else "write", [_ROOT]),
        ("read", ["/sys", *_our_code(), *spec.read_only]),
        ("none", [scratch.parent, *runs, *spec.hidden, *sockets]),
        ("write", [folder, own]),
    ]
    # Unlike pathlib's, this test also takes a path that we may not look at.
    return {Path(path).resolve(): access for access, paths in layers for path in paths if os.path.exists(path)}  # noqa: PTH110


def mount_arguments(rules: Mapping[Path, Access]) -> list[str]:
    """A deeper rule outranks the one above it."""
    mounts = dict(rules)
    for path in (path for path in rules if rules[path] != "write"):
        # A mount point cannot be renamed. Otherwise an agent could move a hidden file to where the next one finds it.
        mounts |= {parent: "write" for parent in path.parents if _access(parent, rules) == "write"}
    # Bound like any other folder, the machine's /dev would cover ours, and no device in it could be opened.
    mounts.pop(_DEVICES, None)
    arguments, last = ["--bind" if mounts.pop(_ROOT) == "write" else "--ro-bind", "/", "/", *_own_devices()], []
    for path, access in sorted(mounts.items()):
        if access != "write" and access == _access(path.parent, rules) and not path.is_relative_to(_DEVICES):
            continue
        if access != "none":
            arguments += ["--bind" if access == "write" else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            arguments += ["--tmpfs", str(path)]
            last += ["--remount-ro", str(path)]
        else:
            # No device can be opened on such a mount, so this reads as "permission denied".
            arguments += ["--ro-bind", os.devnull, str(path)]
    return arguments + last


def _access(path: Path, rules: Mapping[Path, Access]) -> Access:
    return next(rules[place] for place in (path, *path.parents) if place in rules)


def _our_code() -> list[str | Path]:
    """Whoever can change readproof's code or its Python can run code outside."""
    packages = (marker.parent for marker in Path(__file__).parents[2].glob("*/py.typed"))
    return [sys.prefix, sys.base_prefix, *packages, *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]


def _is_run(path: Path) -> bool:
    """A search has a log and no verdicts, and the runs that confirm its result have verdicts and no log."""
    folder = RunFolder(path)
    return any(os.access(file, os.F_OK) for file in (folder.log, folder.head, folder.verdicts))


def _own_devices() -> Iterator[str]:
    """The machine's /proc leads into other processes' folders, and root could read a disk through its /dev."""
    yield from ("--proc", "/proc", "--dev", "/dev")
    for device in (str(device) for pattern in _GPUS for device in _DEVICES.glob(pattern)):
        yield from ("--dev-bind", device, device)
    if _KEYMAPS.is_dir():
        yield from ("--tmpfs", str(_KEYMAPS))


def _system_sockets() -> Iterator[Path]:
    for folder in ("/run", "/var/run", os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"):
        yield from (Path(folder, name) for name in _SYSTEM_SOCKETS)
    yield from (Path.home() / ".docker" / name for name in ("run", "desktop"))


def _bound_sockets() -> set[Path]:
    """A read-only mount does not keep a program from connecting to a socket on it."""
    rows = (line.split(maxsplit=7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
    return {Path(row[7]) for row in rows if len(row) == 8 and row[7].startswith("/")}
