"""What readproof asks of the operating system, where Linux has a call that macOS lacks.

The reaper imports this, so on Linux it needs only the standard library.
"""

# ruff: noqa: PTH112, PTH116, PTH123, PTH208

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

# A system that imitates Linux without these is treated as macOS is.
IS_LINUX = sys.platform == "linux" and hasattr(os, "sched_getaffinity") and os.path.isdir("/proc/self")
# On macOS, the system's own libraries can crash in a fork that does not go on to start a new program.
FORKS_ARE_SAFE = IS_LINUX
# Lists the reapers above a process, where they cannot adopt it.
REAPERS = "READPROOF_REAPERS"
_SET_PDEATHSIG, _SET_CHILD_SUBREAPER = 1, 36
_OPEN_FILES = 10_240


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if IS_LINUX else os.cpu_count() or 1


def allow_more_open_files() -> None:
    """A shell on macOS allows 256, which a few rollouts use up."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 1024:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def short_temporary_folder(usual: str) -> str:
    """The usual one of macOS takes half of the 103 bytes that a socket's path can have."""
    return "/tmp" if usual.removeprefix("/private").startswith("/var/folders/") else usual


def this_place() -> str:
    """A name that two processes share if a path means the same to both."""
    if not IS_LINUX:
        return socket.gethostname()
    with open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()}/{os.stat('/proc/self/ns/mnt').st_ino}"


def port_lock(port: int) -> tuple[socket.socket, str | tuple[str, int]]:
    """A socket and an address to bind it to: a lock on a TCP port, which needs no file and ends with its process."""
    if IS_LINUX:
        return socket.socket(socket.AF_UNIX), f"\0readproof-port-{port}"
    # Not the port's own number, on which an app may serve over UDP too, and below those that macOS hands out.
    return socket.socket(type=socket.SOCK_DGRAM), ("127.0.0.1", port + 13_000)


def keeper_of_orphans() -> Callable[[dict[str, str]], int]:
    """A fork after which `family_of` its caller finds even the processes that have lost their parents.

    On Linux the caller adopts them, and its child dies with it. Elsewhere they are known by a variable, which the fork
    adds to those that it is given for the child.
    """
    if not IS_LINUX:
        return _fork_with_mark
    import ctypes

    prctl = ctypes.CDLL(None).prctl

    def fork(env: dict[str, str]) -> int:
        prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if not (child := os.fork()):
            prctl(_SET_PDEATHSIG, 9, 0, 0, 0)
        return child

    return fork


def end_with_parent() -> None:
    """On Linux, have this process killed when its parent ends."""
    if IS_LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_SET_PDEATHSIG, 9, 0, 0, 0)


def _fork_with_mark(env: dict[str, str]) -> int:
    env[REAPERS] = f"{env.get(REAPERS, '')} {os.getpid()}".strip()
    return os.fork()


def family_of(keeper: int, group: int | None = None) -> list[int]:
    """The living descendants of a process that keeps orphans. `group` is the process group of its child."""
    children: dict[int, list[int]] = {}
    for pid, parent in _parents() if IS_LINUX else _parents_by_mark(keeper, group):
        children.setdefault(parent, []).append(pid)
    family = children.pop(keeper, [])
    for member in family:
        family += children.pop(member, [])
    return family


def has_family() -> bool:
    """Whether this process may have any, which on Linux is far cheaper to know than who they are."""
    try:
        if sys.platform == "linux" and IS_LINUX:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _parents() -> list[tuple[int, int]]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            found.append((int(pid), int(stat.read().rpartition(b")")[2].split()[1])))
    return found


def _parents_by_mark(keeper: int, group: int | None) -> list[tuple[int, int]]:
    """macOS hides the variables of its own programs, such as /bin/sh, so the group counts as a mark too."""
    import psutil

    with suppress(psutil.Error):
        # The child's id may have passed to a stranger since it ended.
        if group and psutil.Process(group).ppid() != keeper:
            group = None
    found = []
    for process in psutil.process_iter(["ppid", "uids", "status"]):
        with suppress(psutil.Error, OSError):
            uids, parent = process.info["uids"], process.info["ppid"]
            if uids and os.getuid() in (0, uids.real) and process.info["status"] != psutil.STATUS_ZOMBIE:
                with suppress(psutil.AccessDenied):
                    if os.getpgid(process.pid) == group or str(keeper) in process.environ().get(REAPERS, "").split():
                        parent = keeper
                found.append((process.pid, parent))
    return found
