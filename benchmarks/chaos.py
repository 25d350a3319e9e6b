"""Random kills during model runs against the tests' mock provider, and then a look at what is left.

python -m benchmarks.chaos [--kills 120] [--pause 4] [--cases 48] [--seed 0] [--sandbox process docker]
"""

import argparse
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import psutil

from readproof.common.process.managed import is_alive
from readproof.journal.ledger import read_ledger
from testkit.command import BIN, descendants, readproof, verdicts
from testkit.docker import TEST_BASE, containers, docker
from testkit.provider import KEYS, Provider

TASKS = 6
CAP = Decimal(8)
# How each kind of victim is told from the run's other processes.
MARKS = {
    "worker": "-m readproof.workers /",
    "browser": "--remote-debugging-pipe",
    "reward worker": "-m readproof.scorer.reward",
    "app process": "reaper readproof.mockmed.server",
}


class Run:
    def __init__(self, folder: Path, sandbox: str, cases: int, provider: Provider) -> None:
        self.id = f"chaos-{secrets.token_hex(3)}"
        self.path = folder / self.id
        self.sandbox = sandbox
        self.seen: set[psutil.Process] = set()
        self._command = [BIN / "readproof", "run", f"--runs={folder}", f"--run-id={self.id}", f"--sandbox={sandbox}"]
        self._command += [f"--repeats={cases // TASKS}", "--workers=2", "--concurrency=4", "--screenshots=none"]
        self._command += provider.flags(max_spend=CAP)
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def kill(self, dice: random.Random) -> str | None:
        """Returns what it killed, if there was one of the kind that it drew."""
        kind = dice.choice(["orchestrator", *MARKS, "container"])
        with suppress(psutil.Error):
            self.seen.update(descendants(self.process.pid))
            if kind == "orchestrator":
                self.process.kill()
                return kind
            if kind == "container" and self.sandbox == "docker" and (running := containers(self.id, "running")):
                return kind if docker("kill", dice.choice(running), check=False) else None
            if kind in MARKS and (victims := descendants(self.process.pid, MARKS[kind])):
                dice.choice(victims).kill()
                return kind
        return None


def run_with_kills(
    folder: Path, sandbox: str, cases: int, dice: random.Random, kills: Counter[str], enough: int, pause: float
) -> list[str]:
    """One run, started again until it ends well. Returns the promises that were broken."""
    with Provider() as provider:
        provider.latency = 0.05
        run = Run(folder, sandbox, cases, provider)
        while (code := run.process.poll()) != 0:
            if code is not None:
                said = run.process.communicate()[0]
                if code not in (3, -9) or "cap of" in said:
                    return [f"the run ended with {code}: {said}"]
                run.start()
            time.sleep(dice.uniform(0.05, pause if sandbox == "process" else 1.5 * pause))
            if kills.total() < enough and run.process.poll() is None and (kind := run.kill(dice)):
                kills[kind] += 1
    rows, totals = verdicts(run.path), read_ledger(run.path / "ledger.jsonl")
    counted = Counter(row["case_id"] for row in rows if row["status"] not in ("ERROR", "BLOCKED"))
    print(
        f"{sandbox}: {len(counted)} cases in {len(list(run.path.glob('rollouts/*/*')))} attempts; the mock billed "
        f"${provider.bill:.2f}, the ledger has ${totals.spent:.2f}, the cap is ${CAP}; {kills.total()} kills so far",
        flush=True,
    )
    promises = {
        "every case has exactly one counted verdict": list(counted.values()) == [1] * cases,
        "no kill was held against the agent": all(row["status"] in ("PASS", "ERROR") for row in rows),
        "verify passes": "is intact: " in readproof("verify", run.id, "--runs", folder).stdout,
        "the bill is within the ledger, and the ledger within the cap": provider.bill <= totals.spent <= CAP,
        "no process is left": not any(map(is_alive, run.seen)) and not _started_under(Path(os.environ["TMPDIR"])),
        "no container is left": sandbox == "process" or not containers(run.id),
        "no temporary folder is left": not any(Path(os.environ["TMPDIR"]).iterdir()),
    }
    return [f"{run.id}: {promise}" for promise, kept in promises.items() if not kept]


def _started_under(scratch: Path) -> list[psutil.Process]:
    """Orphans too, which are nobody's descendants any more."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if f"{scratch}/readproof" in f"{process.info['cmdline']} {process.info['environ']}" and is_alive(process)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=120)
    parser.add_argument("--pause", type=float, default=4, help="the most seconds between two kills")
    parser.add_argument("--cases", type=int, default=48, choices=range(TASKS, 49, TASKS), help="in each run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sandbox", nargs="+", choices=("process", "docker"), default=["process", "docker"])
    arguments = parser.parse_args()
    if "docker" in arguments.sandbox and docker("images", "--quiet", TEST_BASE):
        # Where the tests have made their base image, no registry is needed.
        os.environ.setdefault("READPROOF_BASE_IMAGE", TEST_BASE)
    dice, kills, broken = random.Random(arguments.seed), Counter[str](), []
    networks = (lambda: docker("network", "ls", "--quiet")) if "docker" in arguments.sandbox else str
    before = networks()
    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as scratch:
        os.environ |= KEYS | {"READPROOF_HOME": runs, "TMPDIR": scratch}
        for share, sandbox in enumerate(arguments.sandbox, 1):
            enough = arguments.kills * share // len(arguments.sandbox)
            while kills.total() < enough and not broken:
                broken += run_with_kills(Path(runs), sandbox, arguments.cases, dice, kills, enough, arguments.pause)
    if networks() != before:
        broken.append("no network is left")
    print(f"{kills.total()} kills: {', '.join(f'{count} {kind}' for kind, count in kills.most_common())}")
    if broken:
        sys.exit("Broken: " + "; ".join(broken))
    print("Every promise was kept.")


if __name__ == "__main__":
    main()
