"""The work that the speed benchmarks share, and running it as a user does."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from testkit.command import verdicts

TASKS = ("mockmed/plain", "mockmed/lookalike", "mockmed/sort", "mockmed/typelabel")
READPROOF = (sys.executable, "-m", "readproof.cli")


@dataclass(frozen=True)
class Timing:
    """`rate` and `first_verdict` count from the command's start, and `steady_rate` from its first quarter's end."""

    rate: float
    steady_rate: float
    first_verdict: float


def run_flags(runs: Path | str, rollouts: int, cases: Sequence[str] = ()) -> list[str]:
    """`cases` are the words that choose that many cases, if they are not to be MockMed's."""
    mockmed = [f"--tasks={','.join(TASKS)}", f"--repeats={rollouts // len(TASKS)}", "--harness=careful"]
    return ["run", f"--runs={runs}", "--run-id=bench", "--screenshots=none", *(cases or mockmed)]


def timed_run(
    rollouts: int,
    *flags: str,
    cases: Sequence[str] = (),
    program: Sequence[str | Path] = READPROOF,
    watch: Callable[[subprocess.Popen], None] = lambda process: None,
) -> Timing:
    with tempfile.TemporaryDirectory() as runs:
        started = time.perf_counter()
        with subprocess.Popen(
            [*program, *run_flags(runs, rollouts, cases), *flags],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"READPROOF_HOME": runs},
        ) as process:
            watch(process)
            said = [(time.perf_counter() - started, line) for line in process.stderr]
        seconds = time.perf_counter() - started
        rows = verdicts(Path(runs, "bench")) if process.returncode == 0 else []
        # A case that was retried after a platform error has cost its time.
        if sum(row["outcome"] == "verified" for row in rows) != rollouts:
            sys.exit("not every rollout was verified:\n" + "".join(line for _, line in said if "verified" not in line))
    ends = [at for at, line in said if line.startswith("[")]
    # Rollouts in flight together tend to end together, so a quarter should be a multiple of their number.
    warm = max(1, rollouts // 4)
    return Timing(rollouts / seconds, (rollouts - warm) / max(ends[-1] - ends[warm - 1], 1e-3), ends[0])
