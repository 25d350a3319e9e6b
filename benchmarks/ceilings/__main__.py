"""How many rollouts one orchestrator can carry, with its gateway and its reward worker, when no browser holds it back.

python -m benchmarks.ceilings [--rollouts 1000] [--concurrency 32] [--ray] [--send-unscrubbed]
"""

import argparse
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import anyio
import psutil
from msgspec import Raw, json

from benchmarks.ceilings import stand_ins
from readproof.journal.folder import RunFolder
from readproof.orchestrator import load_experiment, run
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.scorer.receipts.chain import claimed_key, verify
from testkit.provider import KEYS, Provider
from tests.support.cluster import two_nodes

TASK = f"mockmed/{stand_ins.VARIANT}"
WORK = {"tasks": [TASK], "agent": "model", "harness": "careful", "screenshots": "none", "max_spend": 10_000}


class Cost(NamedTuple):
    """What a rollout takes: seconds by the clock and of two processes' CPU, flushes of the ledger, and calls to Ray."""

    clock: float
    orchestrator: float
    reward_worker: float
    flushes: float
    ray_calls: float


async def record(folder: Path) -> stand_ins.Recording:
    """One rollout of the model agent, in a real browser."""
    with Provider() as mock:
        result = await run(load_experiment(**mock.settings(runs=str(folder), **WORK)))
    steps = RunFolder(result.path).rollout(f"{TASK}@0", 1).steps.read_bytes().splitlines()
    calls = (json.encode(call.body) for call in mock.calls)
    return stand_ins.Recording(list(zip(map(Raw, calls), map(Raw, steps), strict=True)))


async def replay(folder: Path, rollouts: int, concurrency: int, settings: dict[str, object]) -> Cost:
    """The first and the last rollouts that are in flight together are left out."""
    totals, flushes, fsync, ray_calls = [], [], os.fsync, []

    def read(progress) -> None:
        if progress.graded in (concurrency, concurrency + rollouts):
            children = psutil.Process().children(recursive=True)
            judging = sum(sum(one.cpu_times()[:2]) for one in children if "readproof.scorer.reward" in one.cmdline())
            totals.append((time.monotonic(), time.process_time(), judging, len(flushes), len(ray_calls)))

    size = {"repeats": rollouts + 2 * concurrency, "workers": 1, "concurrency": concurrency}
    with (
        on_ray(ray_calls) if settings["executor"] == "ray" else nullcontext(),
        patch.object(LocalExecutor, "new_worker", stand_ins.new_worker),
        patch("os.fsync", lambda descriptor: flushes.append(fsync(descriptor))),
    ):
        result = await run(load_experiment(runs=str(folder), **WORK, **settings, **size), on_progress=read)
    assert result.right == result.planned, result
    assert verify(journal := RunFolder(result.path), claimed_key(journal)).finished
    return Cost(*((last - first) / rollouts for first, last in zip(*totals, strict=True)))


@contextmanager
def on_ray(calls: list[None]) -> Iterator[None]:
    """A cluster on loopback whose workers are stand-ins. Each call to an actor adds an item to `calls`."""
    assert "ray" not in sys.modules, "Ray reads the settings that keep it on loopback once, so use a new process"
    with two_nodes() as cluster, patch.dict(os.environ, cluster.env):
        from ray.actor import ActorHandle

        from benchmarks.ceilings.actor import StandInActor

        def counted(*arguments, call=ActorHandle._actor_method_call, **options):
            calls.append(None)
            return call(*arguments, **options)

        with (
            patch("readproof.orchestrator.pool.executors.ray.executor.WorkerActor", StandInActor),
            patch.object(ActorHandle, "_actor_method_call", counted),
        ):
            yield


def measure(rollouts: int = 1000, concurrency: int = 32, *, scrub: bool = True, ray: bool = False) -> Cost:
    """Of today's code only, since the stand-in worker cannot drive release 0.1.0."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(chdir(folder))
        # A worker's process does not look for modules in the current folder.
        env = KEYS | {"READPROOF_HOME": str(folder), "PYTHONPATH": str(Path(__file__).parents[2])}
        stack.enter_context(patch.dict(os.environ, env))
        recording = anyio.run(record, folder)
        stand_ins.RECORDING.write_bytes(json.encode(recording))
        size = sum(len(call) for call, _ in recording.turns) / len(recording.turns)
        print(f"each rollout makes {len(recording.turns)} model calls of {size / 1000:.1f} KB")

        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        provider = multiprocessing.get_context("spawn").Process(target=stand_ins.provide, args=(listener,), daemon=True)
        provider.start()
        stack.callback(provider.join)
        stack.callback(provider.kill)
        model = {"model": "openai/mock-1", "base_url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"}
        privacy = {"scrub": True} if scrub else {"send_unscrubbed": "a mock"}
        settings = model | privacy | {"price": "3,15", "executor": "ray" if ray else "local"}
        each = anyio.run(replay, folder, rollouts, concurrency, settings)

    print(f"with {'--scrub' if scrub else '--send-unscrubbed'}{f', on Ray ({each.ray_calls:.1f} calls)' * ray}:")
    for name, cpu in (("orchestrator", each.orchestrator), ("reward worker", each.reward_worker)):
        print(f"  the {name}: {1000 * cpu:.1f} ms of CPU a rollout, so {1 / cpu:.0f} a second on its own core")
    print(f"  the ledger: {each.flushes:.1f} flushes a rollout")
    print(f"  by the clock, with the stand-ins on the same cores: {1 / each.clock:.0f} rollouts a second")
    return each


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=1000)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--ray", action="store_true", help="put the worker on a Ray cluster on loopback")
    parser.add_argument("--send-unscrubbed", dest="scrub", action="store_false")
    measure(**vars(parser.parse_args()))
