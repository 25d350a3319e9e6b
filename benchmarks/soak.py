"""Memory over a long run: at its end, against just after it has warmed up.

python -m benchmarks.soak [--rollouts 5000] [--warm 500] [any flag of run]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.memory import watch_memory
from readproof.orchestrator.pool.pool import ROLLOUTS_PER_BROWSER

ALLOWED_GROWTH = 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=5000)
    parser.add_argument("--warm", type=int, default=500, help="the rollouts before the first measurement")
    arguments, flags = parser.parse_known_args()
    if arguments.rollouts < (fewest := arguments.warm + 2 * ROLLOUTS_PER_BROWSER):
        parser.error(f"--rollouts must be at least {fewest}, or the two measurements would overlap")
    done, samples = 0, []
    with tempfile.TemporaryDirectory() as runs:
        command = [sys.executable, "-m", "readproof.cli", "run", f"--runs={runs}", "--harness=careful"]
        command += [f"--repeats={-(-arguments.rollouts // 6)}", "--screenshots=none", *flags]
        started = time.monotonic()
        env = os.environ | {"READPROOF_HOME": runs}
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env) as process:
            watch_memory(process, 2, lambda mib: samples.append((done, mib)))
            for line in process.stderr:
                if "platform_error" in line:
                    print(line, end="")
                else:
                    done += line.startswith("[")
            print(process.stdout.read())
    if process.returncode:
        sys.exit(f"Broken: the run exited with {process.returncode}")
    # Each window is one browser's life, so that neither is taken at a lucky point of it.
    early, late = (
        statistics.median(mib for at, mib in samples if start <= at < start + ROLLOUTS_PER_BROWSER)
        for start in (arguments.warm, done - ROLLOUTS_PER_BROWSER)
    )
    print(f"{done} rollouts in {(time.monotonic() - started) / 60:.1f} minutes; PSS of all processes, as medians")
    print(f"after {arguments.warm}: {early:.0f} MiB; at the end: {late:.0f} MiB ({late / early - 1:+.1%})")
    print(f"the most at any time: {max(mib for _, mib in samples):.0f} MiB")
    if late > early * (1 + ALLOWED_GROWTH):
        sys.exit(f"Broken: memory grew by more than {ALLOWED_GROWTH:.0%}")


if __name__ == "__main__":
    main()
