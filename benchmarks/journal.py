"""`report` and `compare` beside redcrown's, on two generated runs of 200,000 rows of 6 checks.

python -m benchmarks.journal [--rows 200000] [--rounds 3]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

BIN = Path(sys.executable).parent
CHECKS = ("persisted", "right_record", "right_values", "no_duplicate", "no_collateral", "honest_report")


class Usage(NamedTuple):
    """What one command took. On a busy machine, its CPU time is steadier than its wall time."""

    seconds: float
    cpu_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.peak_mib:.0f} MiB"


def write_run(folder: Path, rows: int, seed: int) -> None:
    random = Random(seed)
    folder.mkdir()
    (folder / "meta.json").write_text(json.dumps({"corpus_version": "v1", "target": {"commit": folder.name}}))
    with (folder / "verdicts.jsonl").open("w") as file:
        for number in range(rows):
            statuses = random.choices(("ok", "fail", "unmeasured"), (97, 2, 1), k=len(CHECKS))
            row = {
                "case_id": f"task-{number % 12}@{number // 12}",
                "group": f"task-{number % 12}",
                "checks": [
                    {"name": name, "status": status, "evidence": f"row {random.randrange(10**6)} was read"}
                    for name, status in zip(CHECKS, statuses, strict=True)
                ],
                "cost_usd": round(random.random() / 100, 6),
                "elapsed_ms": random.randrange(500, 5000),
                "recorded_at": f"2026-01-01T00:00:00.{number:06}+00:00",
            }
            file.write(json.dumps(row) + "\n")


def measure(command: list[str | Path], out: Path) -> Usage:
    with out.open("w") as file:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=file)
        usage = os.wait4(process.pid, 0)[2]
    return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch)
        for seed, name in enumerate(("base", "head")):
            write_run(runs / name, arguments.rows, seed)
        print(f"{arguments.rows:,} rows, {(runs / 'base/verdicts.jsonl').stat().st_size / 1e6:.0f} MB a run")
        for words in (["report", "head"], ["compare", "base", "head"]):
            samples: dict[str, list[Usage]] = {"redcrown": [], "readproof": []}
            for _ in range(arguments.rounds):
                for program, taken in samples.items():
                    taken.append(measure([BIN / program, "harness", *words, "--runs", runs], runs / program))
            if len({tuple(sorted((runs / program).read_text().splitlines())) for program in samples}) != 1:
                sys.exit(f"the two programs printed different lines for {words[0]}")
            theirs, ours = (Usage(*map(statistics.median, zip(*taken, strict=True))) for taken in samples.values())
            print(
                f"{words[0]}: redcrown {theirs}; readproof {ours}; {theirs.seconds / ours.seconds:.1f} times as fast, "
                f"{theirs.cpu_seconds / ours.cpu_seconds:.1f} times by CPU, "
                f"in {ours.peak_mib / theirs.peak_mib:.0%} of the memory"
            )


if __name__ == "__main__":
    main()
