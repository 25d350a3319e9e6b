"""32 rollouts in flight against a mock model that takes 2 seconds a call: the rate, and the memory.

python -m benchmarks.waiting [--rollouts 320] [any flag of run]
"""

import argparse
import os

from benchmarks.command import timed_run
from benchmarks.memory import watch_memory
from testkit.provider import KEYS, Provider

IN_FLIGHT = 32
CALL_SECONDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=320)
    arguments, flags = parser.parse_known_args()
    samples = []
    os.environ |= KEYS
    with Provider() as mock:
        mock.latency = CALL_SECONDS
        flags += [f"--concurrency={IN_FLIGHT}", *mock.flags(max_spend=100)]
        timing = timed_run(arguments.rollouts, *flags, watch=lambda process: watch_memory(process, 5, samples.append))
    calls = len(mock.calls) / arguments.rollouts
    ideal = IN_FLIGHT / (calls * CALL_SECONDS)
    print(f"{arguments.rollouts} rollouts of {calls:g} calls, {IN_FLIGHT} in flight, a mock model of {CALL_SECONDS} s")
    print(f"{timing.rate:.2f} a second for the whole command, {timing.rate / ideal:.0%} of the ideal {ideal:.2f}")
    print(f"the most memory, as PSS of all processes: {max(samples):.0f} MiB")


if __name__ == "__main__":
    main()
