"""The whole machine's CPU time in each phase of a rollout, in a real run of one rollout at a time."""

import os
import tempfile
from collections import Counter
from unittest.mock import patch

import anyio
import psutil

from benchmarks.command import TASKS
from readproof.journal.steps import Done
from readproof.orchestrator import Experiment, run
from readproof.orchestrator.pool.rollout import Attempt
from readproof.workers.protocol import Conclude, Record, Register

# At the end of each phase, so that what it set off in other processes is counted in it.
SETTLE_SECONDS = 0.05
WARM_UP = 4


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def cpu_by_phase(rollouts: int) -> dict[str, float]:
    """A worker waits for each of its messages to be handled, so they divide a rollout into phases."""
    totals, handle, last, ended = Counter(), Attempt.handle, busy_seconds(), 0

    async def lap(phase: str) -> None:
        nonlocal last
        await anyio.sleep(SETTLE_SECONDS)
        before, last = last, busy_seconds()
        if ended >= WARM_UP:
            totals[phase] += last - before

    async def timed(attempt: Attempt, message: object) -> None:
        nonlocal ended
        match message:
            case Register():
                await lap("remove the last copy, and start one")
            case Record(_, step) if step.number == 1:
                await lap("open a context, load and read the first page")
            case Record(_, step) if isinstance(step.action, Done):
                await lap("five actions, each read and recorded")
            case Conclude():
                await lap("close the context")
        await handle(attempt, message)
        match message:
            case Register():
                await lap("read the baseline")
            case Conclude():
                await lap("read back, judge, sign, sync")
                ended += 1

    with (
        tempfile.TemporaryDirectory() as runs,
        patch.dict(os.environ, READPROOF_HOME=runs),
        patch.object(Attempt, "handle", timed),
    ):
        work = {"tasks": TASKS, "repeats": (rollouts + WARM_UP) // len(TASKS), "harness": "careful"}
        anyio.run(run, Experiment(runs=runs, concurrency=1, screenshots="none", **work))
    return {phase: seconds / (ended - WARM_UP) for phase, seconds in totals.items()}
