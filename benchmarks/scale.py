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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple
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


class Usage(NamedTuple):
    """What one command took. The memory is that of its largest process."""

    seconds: float
    cpu_seconds: float
    peak_mib: float
    read_mb: float

    def __str__(self) -> str:
        times = f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU"
        return f"{times}, {self.peak_mib:.0f} MiB, {self.read_mb:,.0f} MB read"


class Growth(NamedTuple):
    """What one program took on the smaller run and on the larger."""

    few: Usage
    many: Usage


class Verifying(NamedTuple):
    """What `verify` took in each program."""

    readproof: Growth
    release: Growth | None


def usage_of(*arguments: str, program: Sequence[str | Path] = READPROOF) -> Usage:
    began = time.perf_counter()
    process = subprocess.Popen([*program, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"readproof {' '.join(arguments)} failed")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Usage(time.perf_counter() - began, cpu_seconds, usage.ru_maxrss / 1024, usage.ru_inblock * 512 / 1e6)


def grade_all_but_one(runs: Path, cases: int, *, resumable: bool = True) -> None:
    """Planning draws every case, which takes as long as the rest, and only a resume needs it."""
    usage_of(*run_flags(runs / "model", len(TASKS)))
    model = RunFolder(runs / "model/bench")
    verdict = next(iter(read_verdicts(model)))
    evidence = {path.name: path.read_bytes() for path in model.rollout(verdict.case_id, 1).path.iterdir()}
    work = {"tasks": TASKS, "repeats": cases // len(TASKS) if resumable else 1, "harness": "careful"}
    plan = plan_run(Experiment(runs=str(runs), run_id="bench", **work))
    with claim(plan), patch("os.fsync", lambda descriptor: None):
        writer, digests = JournalWriter(plan.folder, signing_key(runs)), None
        names = ({"case_id": f"{task}@{seed}", "task": task, "seed": seed} for seed in count() for task in TASKS)
        waiting = islice(names, cases - 1)
        while batch := list(islice(waiting, 1000)):
            for case in batch:
                (folder := plan.folder.rollout(case["case_id"], 1).path).mkdir(parents=True)
                for name, data in evidence.items():
                    file = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o644)
                    os.write(file, data)
                    os.close(file)
            digests = digests or writer.secure_evidence(batch[0]["case_id"], 1, None)
            graded = [replace(verdict, **case, recorded_at=writer.timestamp()) for case in batch]
            writer.append(graded, [digests] * len(graded))
        writer.close()


@contextmanager
def disk(cases: int) -> Iterator[tuple[Path, Callable[[], None]]]:
    """A folder, and the function that takes all of it out of the cache.

    Only unmounting drops a folder's entries, so it is a file system of its own where one can be mounted. Elsewhere a
    small run keeps its entries cached while a large one may lose them, and growth is overstated.
    """
    with tempfile.TemporaryDirectory() as scratch:
        image, folder = Path(scratch, "image"), Path(scratch, "runs")
        folder.mkdir()

        def mount() -> None:
            _system("mount", "-o", "loop", image, folder)
            # Otherwise the image's own pages are cached.
            _system("losetup", "--direct-io=on", _system("findmnt", "--noheadings", "--output=SOURCE", folder))

        def remount() -> None:
            _system("umount", folder)
            # A sandbox that started meanwhile has a copy of the mount, which keeps it cached.
            deadline = time.monotonic() + 60
            while _system("losetup", f"--associated={image}"):
                if time.monotonic() > deadline:
                    sys.exit("another process keeps the benchmark's disk mounted; run it on an idle machine")
                time.sleep(0.1)
            mount()

        try:
            _system("truncate", f"--size={100_000 + cases * 60}K", image)
            _system("mkfs.ext4", "-q", "-b4096", f"-N{1000 + cases * 8}", "-Elazy_itable_init=0", image)
            mount()
        except (OSError, subprocess.CalledProcessError):
            print("No file system can be mounted, which needs root, so folders' entries may stay cached.")
        try:
            yield folder, remount if folder.is_mount() else partial(_evict_files, folder)
        finally:
            if folder.is_mount():
                _system("umount", folder)


def _system(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def _evict_files(runs: Path) -> None:
    os.sync()
    for folder, _, names in os.walk(runs):
        for name in names:
            with Path(folder, name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_look(runs: Path) -> float:
    """Seconds for the viewer to serve the run's page, which it has not seen before."""
    with started("view", f"--runs={runs}", "--port=0") as viewer:
        url, asked = viewer.stdout.readline().split()[-1], time.perf_counter()
        httpx.get(f"{url}runs/bench", trust_env=False, timeout=None).raise_for_status()
        return time.perf_counter() - asked


def measure(sizes: Sequence[int] = (10_000, 100_000), release: Sequence[str | Path] = ()) -> Verifying:
    """`verify` from a cold disk. `release` is the command of release 0.1.0, if that is to run too."""
    ours, theirs = [], []
    for cases in sizes:
        with disk(cases) as (runs, make_cold), patch.dict(os.environ, READPROOF_HOME=str(runs)):
            grade_all_but_one(runs, cases, resumable=False)
            for program, taken in ((READPROOF, ours), (release, theirs)):
                if program:
                    make_cold()
                    taken.append(usage_of("verify", "bench", f"--runs={runs}", program=program))
                    print(f"{'0.1.0' if program is release else 'readproof'} verifies {cases:,} cases: {taken[-1]}")
    return Verifying(Growth(*ours), Growth(*theirs) if release else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs=2, default=(10_000, 100_000))
    sizes, columns = parser.parse_args().cases, []
    for cases in sizes:
        with disk(cases) as (runs, make_cold), patch.dict(os.environ, READPROOF_HOME=str(runs)):
            columns.append(column := [usage_of(*run_flags(runs, cases), "--dry-run")])
            grade_all_but_one(runs, cases)
            for arguments in (run_flags(runs, cases), *[("verify", "bench", f"--runs={runs}")] * 3):
                make_cold()
                column.append(usage_of(*arguments))
            column[2:] = [statistics.median_low(column[2:])]
            print(f"The viewer serves the page of {cases:,} cases in {first_look(runs):.1f} s.")
    print(f"| | {sizes[0]:,} cases | {sizes[1]:,} cases | time | memory |\n|---|---:|---:|---:|---:|")
    for name, few, many in zip(("planning", "resuming", "verifying"), *columns, strict=True):
        growth = f"{many.seconds / few.seconds:.1f} times | {many.peak_mib / few.peak_mib:.1f} times"
        print(f"| {name} | {few} | {many} | {growth} |")


if __name__ == "__main__":
    main()
