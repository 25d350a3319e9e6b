"""Takes from every Python process that has this folder on its path the calls that macOS does not have."""

import os
import sys

for name in ("sched_getaffinity", "sched_setaffinity", "waitid", "pidfd_open", "memfd_create", "pipe2", "O_PATH"):
    vars(os).pop(name, None)


def refuse(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] in ("prctl", "unshare"):
        raise AttributeError(f"symbol not found: {arguments[1]}")
    if event == "socket.bind" and isinstance(arguments[1], str | bytes) and os.fsencode(arguments[1])[:1] == b"\0":
        raise FileNotFoundError("there are no abstract sockets")
    reads = event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(("/proc", "/dev/shm"))
    # psutil has other means on macOS.
    if reads and not sys._getframe(1).f_globals["__name__"].startswith("psutil"):
        raise FileNotFoundError(f"there is no {arguments[0]}")


sys.addaudithook(refuse)
