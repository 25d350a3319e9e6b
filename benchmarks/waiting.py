"""32 rollouts in flight against a mock model that takes 2 seconds a call: the rate, and the memory.

python -m benchmarks.waiting [--rollouts 384] [any flag of run]
"""

import argparse
import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

from benchmarks.command import READPROOF, timed_run
from benchmarks.memory import watch_memory
from testkit.provider import KEYS, Provider

IN_FLIGHT = 32
CALL_SECONDS = 2
ROLLOUTS = 384


class Waiting(NamedTuple):
    """Two rates as shares of the ideal, the most memory of all processes, and the orchestrator's CPU for a rollout."""

    whole: float
    steady: float
    peak_mib: float
    orchestrator_seconds: float


def measure(*flags: str, rollouts: int = ROLLOUTS, program: Sequence[str | Path] = READPROOF) -> Waiting:
    memory, cpu = [], []

    def watch(process: subprocess.Popen) -> None:
        def note(mib: float) -> None:
            memory.append(mib)
            with suppress(psutil.Error):
                cpu.append(sum(psutil.Process(process.pid).cpu_times()[:2]))

        watch_memory(process, 5, note)

    with Provider() as mock, patch.dict(os.environ, KEYS):
        mock.latency = CALL_SECONDS
        flags += (f"--concurrency={IN_FLIGHT}", *mock.flags(max_spend=100))
        timing = timed_run(rollouts, *flags, program=program, watch=watch)
    calls = len(mock.calls) / rollouts
    ideal = IN_FLIGHT / (calls * CALL_SECONDS)
    found = Waiting(timing.rate / ideal, timing.steady_rate / ideal, max(memory), max(cpu) / rollouts)
    print(f"{rollouts} rollouts of {calls:g} calls, {IN_FLIGHT} in flight, a mock model of {CALL_SECONDS} s")
    print(f"of the ideal {ideal:.2f} a second: {found.whole:.0%} in all, {found.steady:.0%} after the first quarter")
    print(f"the most memory, as PSS of all processes: {found.peak_mib:.0f} MiB")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=ROLLOUTS)
    arguments, others = parser.parse_known_args()
    measure(*others, rollouts=arguments.rollouts)
