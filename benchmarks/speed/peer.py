"""openadapt-flow's rollouts from a thread pool. It runs in the peer's own environment.

It prints its rate, which leaves out its imports.

python peer.py CHROMIUM THREADS ROLLOUTS
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod
from pathlib import Path

from openadapt_flow.integrations.harness2 import agent, apps, rollout, tasks
from playwright.sync_api import BrowserType

# Its scripted agent looks for these phrases.
CAREFUL = "Match the date of birth. Choose the type by its label. After an error, never click save twice."


def main(chromium: str, threads: str, count: str) -> None:
    # It has no setting for the browser's path.
    BrowserType.launch = partialmethod(BrowserType.launch, executable_path=chromium)
    work = tasks.mockmed_tasks(("plain", "lookalike", "sort", "typelabel"))

    def one(number: int) -> str:
        task, folder = work[number % len(work)], Path(scratch, str(number))
        target = apps.MockMedTarget()
        rollout.run_rollout(task, CAREFUL, agent.ScriptedGuiAgent(), folder, target=target, run_id=f"r{number}")
        return json.loads((folder / "readback.json").read_text())["outcome"]

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(int(threads)) as pool:
        started = time.perf_counter()
        outcomes = set(pool.map(one, range(int(count))))
        print(int(count) / (time.perf_counter() - started))
    sys.exit(None if outcomes == {"verified"} else f"the peer's outcomes were {outcomes}")


if __name__ == "__main__":
    main(*sys.argv[1:])
