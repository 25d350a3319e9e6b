"""What search and repair open a session with."""

from dataclasses import dataclass

import anyio

from readproof.orchestrator.config.experiment import Experiment


@dataclass(frozen=True)
class PoolSpec:
    """The arguments of a session."""

    experiment: Experiment
    cases: int
    stop: anyio.Event

    @classmethod
    async def of(cls, experiment: Experiment, plan: object, cases: int, stop: anyio.Event) -> "PoolSpec":
        return cls(experiment, cases, stop)
