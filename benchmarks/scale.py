"""Planning, resuming and verifying 100,000 cases against 10,000.

The journals are signed for real, but are filled with the evidence of one rollout, so that they take a minute to make.

python -m benchmarks.scale [--cases 10000 100000]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import httpx
from msgspec.structs import replace

from benchmarks.command import READPROOF, TASKS, run_flags
from readproof.journal.folder import RunFolder
from readproof.journal.verdict import read_verdicts
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.run import plan_run
from readproof.scorer.receipts.keys import signing_key
from readproof.scorer.reward.writer import JournalWriter
from testkit.command import started


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds, and the peak MiB of its largest process."""
    began = time.perf_counter()
    process = subprocess.Popen([*READPROOF, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"readproof {' '.join(arguments)} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def grade_all_but_one(runs: Path, cases: int) -> None:
    measure(*run_flags(runs / "model", len(TASKS)))
    model = RunFolder(runs / "model/bench")
    verdict = next(iter(read_verdicts(model)))
    evidence = {path.name: path.read_bytes() for path in model.rollout(verdict.case_id, 1).path.iterdir()}
    work = {"tasks": TASKS, "repeats": cases // len(TASKS), "harness": "careful"}
    plan = plan_run(Experiment(runs=str(runs), run_id="bench", **work))
    with claim(plan), patch("os.fsync", lambda descriptor: None):
        writer, waiting = JournalWriter(plan.folder, signing_key(runs)), islice(plan.cases(), cases - 1)
        while batch := list(islice(waiting, 1000)):
            for case in batch:
                (folder := plan.folder.rollout(case.case_id, 1).path).mkdir(parents=True)
                for name, data in evidence.items():
                    (folder / name).write_bytes(data)
            names = [{"case_id": case.case_id, "task": case.task, "seed": case.seed} for case in batch]
            writer.append([replace(verdict, **name, recorded_at=writer.timestamp()) for name in names])
        writer.close()


def cold(runs: str, *arguments: str) -> tuple[float, float]:
    """Measure with the journal's files out of the cache. Directory entries and inodes cannot be evicted this way."""
    os.sync()
    for folder, _, names in os.walk(runs):
        for name in names:
            with Path(folder, name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return measure(*arguments)


def first_look(runs: str) -> float:
    """Seconds for the viewer to serve the run's page, which it has not seen before."""
    with started("view", f"--runs={runs}", "--port=0") as viewer:
        url, asked = viewer.stdout.readline().split()[-1], time.perf_counter()
        httpx.get(f"{url}runs/bench", trust_env=False, timeout=None).raise_for_status()
        return time.perf_counter() - asked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs=2, default=(10_000, 100_000))
    sizes, columns = parser.parse_args().cases, []
    for cases in sizes:
        with tempfile.TemporaryDirectory() as runs, patch.dict(os.environ, READPROOF_HOME=runs):
            planning = measure(*run_flags(runs, cases), "--dry-run")
            grade_all_but_one(Path(runs), cases)
            resuming = cold(runs, *run_flags(runs, cases))
            verifying = statistics.median_low(cold(runs, "verify", "bench", f"--runs={runs}") for _ in range(3))
            columns.append([planning, resuming, verifying])
            print(f"The viewer serves the page of {cases:,} cases in {first_look(runs):.1f} s.")
    print(f"| | {sizes[0]:,} cases | {sizes[1]:,} cases | time | memory |\n|---|---:|---:|---:|---:|")
    for name, few, many in zip(("planning", "resuming", "verifying"), *columns, strict=True):
        cells = " | ".join(f"{seconds:.1f} s, {mib:.0f} MiB" for seconds, mib in (few, many))
        print(f"| {name} | {cells} | {many[0] / few[0]:.1f} times | {many[1] / few[1]:.1f} times |")


if __name__ == "__main__":
    main()
