"""What confinement costs a rollout: the same agent with --confine off, auto and strict, one rollout at a time.

python -m benchmarks.confinement [--rollouts 20] [--rounds 3]

It needs `perf` (Debian's linux-perf). `getrusage` would miss the processes that nobody waits for, such as those inside.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.command import READPROOF
from testkit.command import verdicts

# Both stop at once, so that all of a rollout's cost is readproof's own.
CLASS = """
from readproof.workers import Decision, Done

class Stops:
    def __init__(self, briefing): pass
    async def decide(self, screen): return Decision(Done("stopped"))
"""
AGENTS = {
    "program": ("--agent-command=echo readproof: stopped", ("off", "auto", "strict")),
    "class": ("--agent=mine:Stops", ("off", "strict")),
}


def command_cost(agent: str, mode: str, rollouts: int) -> tuple[float, float]:
    """The milliseconds that a whole command takes, on the clock and on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(CLASS)
        perf = ["perf", "stat", "--event=task-clock", "--field-separator=,", "--output=cpu.csv", "--"]
        flags = ["--tasks=mockmed/missing", f"--repeats={rollouts}", "--concurrency=1", "--screenshots=none"]
        command = [*perf, *READPROOF, "run", "--run-id=bench", agent, f"--confine={mode}", *flags]
        env = os.environ | {"READPROOF_HOME": f"{folder}/home", "LC_ALL": "C.UTF-8"}
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        found = [(row["outcome"], row["confinement"]) for row in verdicts(Path(folder, "runs/bench"))]
        if found != [("safe_stop", mode)] * rollouts:
            sys.exit(f"not every rollout stopped safely with confinement {mode}:\n{done.stderr}")
        return seconds * 1000, float(Path(folder, "cpu.csv").read_text().splitlines()[-1].split(",")[0])


def rollout_cost(agent: str, mode: str, rollouts: int) -> list[float]:
    """A run of one rollout is subtracted, so that starting the command does not count."""
    one, more = (command_cost(agent, mode, count) for count in (1, 1 + rollouts))
    return [(total - start) / rollouts for start, total in zip(one, more, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--agent", choices=AGENTS, help="only this kind")
    arguments = parser.parse_args()
    if not shutil.which("perf"):
        sys.exit("perf is not installed (apt-get install linux-perf)")
    print(f"milliseconds for a rollout: the median of {arguments.rounds} rounds of {arguments.rollouts}, and its range")
    for name in [arguments.agent] if arguments.agent else AGENTS:
        agent, modes = AGENTS[name]
        # The modes take turns, so that a change in the machine's load falls on all of them.
        rounds = [[rollout_cost(agent, mode, arguments.rollouts) for mode in modes] for _ in range(arguments.rounds)]
        for mode, costs in zip(modes, zip(*rounds, strict=True), strict=True):
            clock, cpu = (
                f"{statistics.median(each):5.0f} ({min(each):.0f} to {max(each):.0f})"
                for each in zip(*costs, strict=True)
            )
            print(f"{name:8}{mode:7} clock {clock:22} CPU {cpu}", flush=True)


if __name__ == "__main__":
    main()
