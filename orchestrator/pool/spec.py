"""Where a run's workers are, and how many: on this machine, or on a Ray cluster."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import anyio
from msgspec import Struct
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import InputError
from readproof.common.rpc import Handler
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.local import LocalExecutor, Needs
from readproof.orchestrator.pool.executors.process import Peer
from readproof.orchestrator.runner.plan import Plan
from readproof.workers.protocol import Tell, WorkerConfig
from readproof.workers.sandbox.app import AppSpec

ROLLOUTS_PER_WORKER = 6
# Fewer, since the wait for a turn at OCR counts against a rollout's time.
PICTURED_ROLLOUTS_PER_WORKER = 3
# A worker with its browser keeps about this many busy.
CORES_PER_WORKER = 2
MOST_LOCAL_WORKERS = 8


class Executor(Protocol):
    leaks: dict[str, None]

    @property
    def greeting(self) -> Struct:
        """What a new worker is told first. It is ready once it has answered."""

    def new_worker(self, tell: Tell, log: FilteringBoundLogger) -> Peer: ...

    async def sweep(self, log: FilteringBoundLogger) -> None: ...

    @property
    def fetch(self) -> Handler | None:
        """Reads a copy for the reward worker, where that cannot reach it by itself."""


@dataclass(frozen=True)
class PoolSpec:
    """A cluster has no `machine`, but `files`: the user's own, which every node must have."""

    experiment: Experiment
    needs: Needs
    cases: int
    machine: LocalExecutor | None
    files: tuple[Path, ...]
    stop: anyio.Event

    @classmethod
    async def of(cls, experiment: Experiment, plan: Plan, cases: int, stop: anyio.Event) -> "PoolSpec":
        """For this machine it finds the browser, and builds the app's image if it has to."""
        app = plan.suite.app
        frames = (
            app.needs_frames or experiment.screenshots != "none" or experiment.surface != "dom" or experiment.vision
        )
        kit = WorkerConfig(app, plan.suite.secrets(), frames, experiment.fresh_browser, experiment.surface)
        contained = app.image is not None if isinstance(app, AppSpec) else experiment.sandbox == "docker"
        needs = Needs(plan.meta.run_id, kit, experiment.chromium, contained)
        if (experiment.executor or ("ray" if experiment.ray_address else "local")) == "local":
            return cls(experiment, needs, cases, await LocalExecutor.prepare(needs), (), stop)
        if find_spec("ray") is None:
            raise InputError("--executor ray needs Ray: pip install 'readproof[ray]'")
        seed = [Path(app.seed, name) for name in app.seed_files] if isinstance(app, AppSpec) else []
        return cls(experiment, needs, cases, None, (*plan.agent.files, *seed), stop)

    def workers(self, cores: int) -> int:
        wanted = self.experiment.workers or max(1, min(cores // CORES_PER_WORKER, self.cases // ROLLOUTS_PER_WORKER))
        return min(wanted, self.experiment.concurrency or wanted)

    def concurrency(self, workers: int) -> int:
        each = ROLLOUTS_PER_WORKER if self.experiment.surface == "dom" else PICTURED_ROLLOUTS_PER_WORKER
        return self.experiment.concurrency or workers * each

    @property
    def grace_seconds(self) -> float:
        """More than all the deadlines that a worker keeps around the agent's own time."""
        return 300 + (3 * app.start_seconds if isinstance(app := self.needs.kit.app, AppSpec) else 0)


@asynccontextmanager
async def open_executor(
    spec: PoolSpec, gateway: Gateway | None, log: FilteringBoundLogger
) -> AsyncIterator[tuple[Executor, int]]:
    """With the number of workers that it is to have."""
    if spec.machine:
        yield spec.machine, spec.workers(min(len(os.sched_getaffinity(0)), MOST_LOCAL_WORKERS * CORES_PER_WORKER))
        return
    from readproof.orchestrator.pool.executors.ray.executor import connected, open_cluster

    async with connected(spec.experiment.ray_address) as cores:
        workers = spec.workers(cores)
        async with open_cluster(spec, workers, gateway, log) as cluster:
            yield cluster, workers
