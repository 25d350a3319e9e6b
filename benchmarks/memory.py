"""The memory of a process and all that it started."""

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
