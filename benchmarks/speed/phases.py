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
from readproof.orchestrator.pool.pool import RolloutStream
from readproof.workers.protocol import InstanceStarted, StepTaken, Terminated

# At the end of each phase, so that what it set off in other processes is counted in it.
SETTLE_SECONDS = 0.05
WARM_UP = 4


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def cpu_by_phase(rollouts: int) -> dict[str, float]:
    """A worker waits after each of its events, so they divide a rollout into phases."""
    totals, receive, last, ended = Counter(), RolloutStream.receive, busy_seconds(), 0
    previous = None

    async def lap(phase: str) -> None:
        nonlocal last
        await anyio.sleep(SETTLE_SECONDS)
        before, last = last, busy_seconds()
        if ended >= WARM_UP:
            totals[phase] += last - before

    async def timed(stream: RolloutStream, expected: type) -> object:
        nonlocal ended, previous
        match previous:
            case InstanceStarted():
                await lap("read the baseline")
            case Terminated():
                await lap("read back, judge, sign, sync")
                ended += 1
        match previous := await receive(stream, expected):
            case InstanceStarted():
                await lap("remove the last instance, and start one")
            case StepTaken(step) if step.number == 1:
                await lap("open a context, load and read the first page")
            case StepTaken(step) if isinstance(step.action, Done):
                await lap("five actions, each read and recorded")
            case Terminated():
                await lap("close the context")
        return previous

    with (
        tempfile.TemporaryDirectory() as runs,
        patch.dict(os.environ, READPROOF_HOME=runs),
        patch.object(RolloutStream, "receive", timed),
    ):
        work = {"tasks": TASKS, "repeats": (rollouts + WARM_UP) // len(TASKS), "harness": "careful"}
        anyio.run(run, Experiment(runs=runs, concurrency=1, screenshots="none", **work))
    return {phase: seconds / (ended - WARM_UP) for phase, seconds in totals.items()}
