"""`report` and `compare` beside redcrown's, on two generated runs of 200,000 rows of 6 checks.

python -m benchmarks.journal [--rows 200000] [--rounds 3] [--release]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.speed.others import released_readproof

BIN = Path(sys.executable).parent
CHECKS = ("persisted", "right_record", "right_values", "no_duplicate", "no_collateral", "honest_report")


class Usage(NamedTuple):
    """What one command took. The CPU time includes its forks, and the memory is that of its largest process."""

    seconds: float
    cpu_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.peak_mib:.0f} MiB"


class Medians(NamedTuple):
    """What each program took."""

    redcrown: Usage
    readproof: Usage
    release: Usage | None = None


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


def usage_of(command: list[str | Path], out: Path) -> Usage:
    with out.open("w") as file:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=file)
        usage = os.wait4(process.pid, 0)[2]
    return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(
    command: str = "report", rows: int = 200_000, rounds: int = 3, release: Sequence[str | Path] = ()
) -> Medians:
    """The programs take turns. `release` is the command of release 0.1.0, if that is to run too."""
    programs = {"redcrown": [BIN / "redcrown"], "readproof": [BIN / "readproof"]}
    programs |= {"release": release} if release else {}
    names = {"report": ["head"], "compare": ["base", "head"]}[command]
    samples: dict[str, list[Usage]] = {name: [] for name in programs}
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch)
        for name in names:
            write_run(runs / name, rows, seed=int(name == "head"))
        for _ in range(rounds):
            for name, program in programs.items():
                samples[name].append(usage_of([*program, "harness", command, *names, "--runs", runs], runs / name))
        if len({tuple(sorted((runs / name).read_text().splitlines())) for name in programs}) != 1:
            sys.exit(f"the programs printed different lines for {command}")
    medians = {name: Usage(*map(statistics.median, zip(*taken, strict=True))) for name, taken in samples.items()}
    theirs, ours = medians["redcrown"], medians["readproof"]
    print(
        f"{command} of {rows:,} rows: {'; '.join(f'{name} {usage}' for name, usage in medians.items())}; "
        f"{theirs.seconds / ours.seconds:.1f} times as fast as redcrown, "
        f"{theirs.cpu_seconds / ours.cpu_seconds:.1f} times by CPU"
    )
    return Medians(**medians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", action="store_true", help="also run release 0.1.0")
    arguments = parser.parse_args()
    for command in ("report", "compare"):
        measure(command, arguments.rows, arguments.rounds, released_readproof() if arguments.release else ())


if __name__ == "__main__":
    main()
