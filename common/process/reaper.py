"""Runs one of the user's commands, and ends all that it started once standard input closes.

It adopts the command's orphans, so a daemon that leaves its group or session is found too.
"""

import ctypes
import os
import subprocess
import sys
import threading

import psutil

from readproof.common.process.tree import is_alive, kill_all

_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> None:
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        # A group of its own, so that a `kill 0` in a script spares us.
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", flush=True)
        os.write(0, b"127")
        return
    threading.Thread(target=_reap, args=(child.pid,), daemon=True).start()
    try:
        os.read(0, 1)
    finally:
        # Again and again, since one of them may fork while the others are being killed.
        while family := list(filter(is_alive, psutil.Process().children(recursive=True))):
            kill_all(family)
        os._exit(0)


def _reap(command: int) -> None:
    """Sends the command's exit code. An orphan that nobody reaps would look alive to whoever waits for it."""
    try:
        while True:
            pid, status = os.wait()
            if pid == command:
                os.write(0, b"%d" % os.waitstatus_to_exitcode(status))
    except OSError:
        return


if __name__ == "__main__":
    main(sys.argv[1:])
