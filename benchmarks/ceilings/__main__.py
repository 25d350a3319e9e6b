"""How many rollouts one orchestrator can carry, with its gateway and its reward worker, when no browser holds it back.

python -m benchmarks.ceilings [--rollouts 1000] [--concurrency 32]
"""

import argparse
import multiprocessing
import os
import socket
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import anyio
import psutil
from msgspec import Raw, json

from benchmarks.ceilings import stand_ins
from readproof.journal.folder import RunFolder
from readproof.orchestrator import load_experiment, run
from readproof.orchestrator.pool.executors.base import RpcProcess
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.scorer.receipts.chain import claimed_key, verify
from testkit.provider import KEYS, Provider

TASK = f"mockmed/{stand_ins.VARIANT}"
WORK = {"tasks": [TASK], "agent": "model", "harness": "careful", "screenshots": "none", "max_spend": 10_000}


class Reading(NamedTuple):
    """The clock, the seconds of CPU that two processes have used, and the orchestrator's flushes to disk."""

    clock: float
    orchestrator: float
    reward_worker: float
    flushes: int


async def record(folder: Path) -> stand_ins.Recording:
    """One rollout of the model agent, in a real browser."""
    with Provider() as mock:
        result = await run(load_experiment(**mock.settings(runs=str(folder), **WORK)))
    steps = RunFolder(result.path).rollout(f"{TASK}@0", 1).steps.read_bytes().splitlines()
    calls = (json.encode(call.body) for call in mock.calls)
    return stand_ins.Recording(list(zip(map(Raw, calls), map(Raw, steps), strict=True)))


async def measure(folder: Path, base_url: str, rollouts: int, concurrency: int, *, scrub: bool) -> Reading:
    """For each rollout. The first and the last that are in flight together are left out."""
    readings, flushes, fsync = [], [], os.fsync

    def read(progress) -> None:
        if progress.graded in (concurrency, concurrency + rollouts):
            children = psutil.Process().children(recursive=True)
            judging = sum(sum(one.cpu_times()[:2]) for one in children if "readproof.scorer.reward" in one.cmdline())
            readings.append(Reading(time.monotonic(), time.process_time(), judging, len(flushes)))

    model = {"model": "openai/mock-1", "base_url": base_url, "price": "3,15"}
    privacy = {"scrub": True} if scrub else {"send_unscrubbed": "a mock"}
    size = {"repeats": rollouts + 2 * concurrency, "workers": 1, "concurrency": concurrency}
    with (
        patch.object(LocalExecutor, "new_worker", lambda _, log: RpcProcess("a worker", stand_ins.__name__, log)),
        patch("os.fsync", lambda descriptor: flushes.append(fsync(descriptor))),
    ):
        result = await run(load_experiment(runs=str(folder), **WORK, **model, **privacy, **size), on_progress=read)
    assert result.right == result.planned, result
    assert verify(journal := RunFolder(result.path), claimed_key(journal)).finished
    return Reading(*((last - first) / rollouts for first, last in zip(*readings, strict=True)))


async def main(folder: Path, rollouts: int, concurrency: int) -> None:
    recording = await record(folder)
    stand_ins.RECORDING.write_bytes(json.encode(recording))
    size = sum(len(call) for call, _ in recording.turns) / len(recording.turns)
    print(f"each rollout makes {len(recording.turns)} model calls of {size / 1000:.1f} KB")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.get_context("spawn").Process(target=stand_ins.provide, args=(listener,), daemon=True).start()
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        for scrub in (True, False):
            each = await measure(folder, base_url, rollouts, concurrency, scrub=scrub)
            print("with --scrub:" if scrub else "with --send-unscrubbed:")
            for name, cpu in (("orchestrator", each.orchestrator), ("reward worker", each.reward_worker)):
                print(f"  the {name}: {1000 * cpu:.1f} ms of CPU a rollout, so {1 / cpu:.0f} a second on its own core")
            print(f"  the ledger: {each.flushes:.1f} flushes a rollout")
            print(f"  by the clock, with the stand-ins on the same cores: {1 / each.clock:.0f} rollouts a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=1000)
    parser.add_argument("--concurrency", type=int, default=32)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= KEYS | {"READPROOF_HOME": scratch}
        # A worker's process does not look for modules in the current folder.
        os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
        anyio.run(main, Path(scratch), arguments.rollouts, arguments.concurrency)
