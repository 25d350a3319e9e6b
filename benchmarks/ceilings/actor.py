"""The Ray actor whose workers are stand-ins."""

from benchmarks.ceilings import stand_ins
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.executors.ray.actor import WorkerActor


class StandInActor(WorkerActor):
    """The real actor, in a process of its own, where no patch of the benchmark's reaches."""

    def __init__(self) -> None:
        super().__init__()
        LocalExecutor.new_worker = stand_ins.new_worker
