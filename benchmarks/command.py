"""The work that the speed benchmarks share, and running it as a user does."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from testkit.command import verdicts

TASKS = ("mockmed/plain", "mockmed/lookalike", "mockmed/sort", "mockmed/typelabel")
READPROOF = (sys.executable, "-m", "readproof.cli")


@dataclass(frozen=True)
class Timing:
    """Both are counted from the start of the command."""

    rate: float
    first_verdict: float


def run_flags(runs: Path | str, rollouts: int) -> list[str]:
    work = [f"--tasks={','.join(TASKS)}", f"--repeats={rollouts // len(TASKS)}", "--harness=careful"]
    return ["run", f"--runs={runs}", "--run-id=bench", "--screenshots=none", *work]


def timed_run(rollouts: int, *flags: str, watch: Callable[[subprocess.Popen], None] = lambda process: None) -> Timing:
    with tempfile.TemporaryDirectory() as runs:
        started = time.perf_counter()
        with subprocess.Popen(
            [*READPROOF, *run_flags(runs, rollouts), *flags],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"READPROOF_HOME": runs},
        ) as process:
            watch(process)
            said = [(time.perf_counter() - started, line) for line in process.stderr]
        seconds = time.perf_counter() - started
        if [row["outcome"] for row in verdicts(Path(runs, "bench"))] != ["verified"] * rollouts:
            sys.exit("not every rollout was verified:\n" + "".join(line for _, line in said if "verified" not in line))
    return Timing(rollouts / seconds, next(at for at, line in said if line.startswith("[")))
