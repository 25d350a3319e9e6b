"""The memory of a process and all that it started."""

import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def pss_mib(pid: int) -> float:
    """Proportional set size, which counts a shared page once over all of them."""
    total = 0
    with suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 2**20


def watch_memory(process: subprocess.Popen, seconds: float, on_sample: Callable[[float], None]) -> None:
    """Returns at once, and samples in a thread until the process ends."""

    def sample() -> None:
        while process.poll() is None:
            on_sample(pss_mib(process.pid))
            time.sleep(seconds)

    threading.Thread(target=sample).start()
