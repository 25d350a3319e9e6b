"""Rollouts a second: the whole `readproof run` command, timed from outside.

python benchmarks/throughput.py [--repeats 50] [--rounds 3] [any flag of run]
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TASKS = ("mockmed/plain", "mockmed/lookalike", "mockmed/sort", "mockmed/typelabel")
TARGET = 4.0


def measure(repeats: int, flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "readproof.cli", "run", "--runs", scratch, "--run-id", "bench"]
        command += ["--harness", "careful", "--tasks", ",".join(TASKS), "--repeats", str(repeats), *flags]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"READPROOF_HOME": scratch})
        seconds = time.perf_counter() - started
        lines = Path(scratch, "bench", "verdicts.jsonl").read_text().splitlines()
    outcomes = [json.loads(line)["outcome"] for line in lines]
    if outcomes != ["verified"] * (repeats * len(TASKS)):
        sys.exit(f"not every rollout was verified: {sorted(set(outcomes))}")
    return len(outcomes) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, scripted agent, careful harness")
    print(f"{arguments.repeats * len(TASKS)} rollouts a round; the target is {TARGET} a second")
    for screenshots in ("none", "last"):
        rates = [measure(arguments.repeats, ["--screenshots", screenshots, *flags]) for _ in range(arguments.rounds)]
        rounds = ", ".join(f"{rate:.2f}" for rate in rates)
        print(f"--screenshots {screenshots}: {statistics.median(rates):.2f} a second (median of {rounds})")


if __name__ == "__main__":
    main()
