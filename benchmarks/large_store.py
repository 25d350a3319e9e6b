"""What a rollout costs on a large store, beside a small one. Every rollout changes another row, and must be verified.

python -m benchmarks.large_store [--rows 1000 1000000] [--store sqlite] [--release]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.command import READPROOF
from benchmarks.memory import watch_memory
from benchmarks.speed.others import released_readproof
from testkit.command import verdicts

APP = Path(__file__).with_name("large_app.py")
STORES = {
    "sqlite": '[[store]]\nsqlite = "app.db"',
    "postgresql": """
        [app.env]
        DATABASE_URL = "{database_url}"
        [[database]]
        kind = "postgresql"
        [[store]]
        url = "{database_url}"
    """,
}
# Left out of the figures for a rollout: the first are also watched for late writes, which goes on beside the next.
WARM_ROLLOUTS = 8


@dataclass(frozen=True)
class Cost:
    """What a rollout takes, in all processes. The last two figures are paid once for a run."""

    cpu_seconds: float
    seconds: float
    peak_mib: float
    journal_bytes: float
    baseline_bytes: int
    cpu_seconds_to_first_verdict: float

    def __str__(self) -> str:
        return (
            f"a rollout takes {self.cpu_seconds:.2f} s of CPU, {self.seconds:.2f} s by the clock and "
            f"{self.journal_bytes / 1e3:,.0f} KB of journal; at most {self.peak_mib:,.0f} MiB; once, "
            f"{self.cpu_seconds_to_first_verdict:.0f} s of CPU to the first verdict and "
            f"{self.baseline_bytes / 1e6:.0f} MB"
        )


@dataclass(frozen=True)
class Growth:
    """The cost on a small store and on a large one. Each is None if the program refuses that store."""

    small: Cost | None
    large: Cost | None


def write_experiment(folder: Path, store: str, rows: int, cases: int, more: str = "") -> Path:
    picked = ", ".join(f'{{ id = {rows * (n + 1) // cases}, city = "Town {n}" }}' for n in range(cases))
    text = f"""
        [app]
        prepare = {json.dumps(["{python}", str(APP), "fill", str(rows)])}
        command = {json.dumps(["{python}", str(APP), "{port}"])}
        start_seconds = 300
        {STORES[store]}
        [owners]
        contacts = "id"
        [noise]
        history.insert = true
        {more}
        [[task]]
        name = "move"
        instruction = "Contact {{id}} has moved to {{city}}."
        rows = [{picked}]
        expect = {{ update = "contacts", where = {{ id = "{{id}}" }}, values = {{ city = "{{city}}" }} }}
        solution = [
            {{ type = "{{id}}", into = "Number" }}, {{ click = "Find" }},
            {{ type = "{{city}}", into = "City" }}, {{ click = "Save" }},
        ]
    """
    (file := folder / "large.toml").write_text(text)
    return file


def cpu_seconds(pid: int) -> float:
    """Of a process and all that it started, including those that have ended."""
    total = 0.0
    for process in (root := psutil.Process(pid), *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def cost(program: Sequence[str | Path], store: str, rows: int, rollouts: int, more: str = "") -> Cost | None:
    """None if the program refuses the store."""
    # One more at the end, so that no process has ended at the last sample.
    cases, marks, memory, said = WARM_ROLLOUTS + rollouts + 1, [], [0.0], []
    with tempfile.TemporaryDirectory() as folder:
        file, run = write_experiment(Path(folder), store, rows, cases, more), Path(folder, "runs/bench")
        with subprocess.Popen(
            [*program, "run", file, "--run-id=bench", "--screenshots=none", "--concurrency=1"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | {"READPROOF_HOME": folder},
        ) as process:
            watch_memory(process, 0.5, memory.append)
            for line in process.stderr:
                said.append(line)
                if line.startswith("[") and len(marks) < cases - 1:
                    marks.append((cpu_seconds(process.pid), time.perf_counter()))
        if not (outcomes := [row["outcome"] for row in verdicts(run)]):
            print("".join(said).strip(), file=sys.stderr)
            return None
        if outcomes != ["verified"] * cases:
            sys.exit("not every rollout was verified:\n" + "".join(said))
        once = size_of(run / "baselines")
        each = (size_of(run) - once) / cases
    cpu, clock = ((end - start) / rollouts for start, end in zip(marks[WARM_ROLLOUTS - 1], marks[-1], strict=True))
    return Cost(cpu, clock, max(memory), each, once, marks[0][0])


def measure(
    store: str, rows: Sequence[int] = (1000, 1_000_000), rollouts: int = 12, program: Sequence[str | Path] = READPROOF
) -> Growth:
    """Release 0.1.0 reads only SQLite, and refuses a million rows."""
    few, many = rows
    return Growth(cost(program, store, few, rollouts), cost(program, store, many, rollouts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--store", choices=STORES, nargs="+", default=list(STORES))
    parser.add_argument("--rollouts", type=int, default=12)
    parser.add_argument("--sensitive", action="store_true", help="declare a column of the large table as sensitive")
    parser.add_argument("--release", action="store_true", help="also run release 0.1.0, which reads only SQLite")
    arguments = parser.parse_args()
    more = '[sensitive]\ncontacts = ["email"]' if arguments.sensitive else ""
    for store in arguments.store:
        programs = {"readproof": READPROOF}
        if arguments.release and store == "sqlite":
            programs["0.1.0"] = released_readproof()
        for rows in arguments.rows:
            for name, program in programs.items():
                print(f"{name}, {store}, {rows:,} rows: ", end="", flush=True)
                print(cost(program, store, rows, arguments.rollouts, more) or "it refuses the store")


if __name__ == "__main__":
    main()
