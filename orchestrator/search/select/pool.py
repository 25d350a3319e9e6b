"""All that a search knows of rollouts and models. Its logic runs as well on a simulation of these."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Protocol

from msgspec import Struct

from readproof.common.concurrency import gather
from readproof.journal.harness import Harness
from readproof.orchestrator.runner.results import Halted, RolloutResult
from readproof.orchestrator.search.propose.briefs import Candidate


class Batch(Struct, frozen=True):
    """Each task with the seeds from `seed` to `seed + repeats - 1`."""

    tasks: tuple[str, ...]
    seed: int
    repeats: int

    @property
    def size(self) -> int:
        return len(self.tasks) * self.repeats


class Rollouts(Protocol):
    async def measure(self, harness: Harness, batch: Batch, label: str = "") -> list[RolloutResult]:
        """In the order of seeds, then tasks. The same arguments give the same trials, at no further cost."""


# A race stops at about this many rollouts of one candidate.
MOST_CASES = 150


class Scores(Struct, frozen=True):
    rollouts: int
    right: int
    harmful: int
    unscored: int
    mean_reward: float | None
    merit: float | None

    @classmethod
    def of(cls, trials: Sequence[RolloutResult]) -> "Scores":
        rewards = [trial.reward for trial in trials if trial.reward is not None]
        return cls(
            rollouts=len(trials),
            right=sum(trial.right for trial in trials),
            harmful=sum(trial.harmful for trial in trials),
            unscored=len(trials) - len(rewards),
            mean_reward=fmean(rewards) if rewards else None,
            merit=fmean(trial.merit for trial in trials) if trials else None,
        )


def doubling_stages(first: Batch) -> list[Batch]:
    """Batches of fresh seeds, each of which doubles what a candidate has met."""
    most = math.ceil(MOST_CASES / len(first.tasks))
    stages, met = [first], first.repeats
    while met < most:
        stages.append(Batch(first.tasks, first.seed + met, min(met, most - met)))
        met += stages[-1].repeats
    return stages


class CandidatePool:
    """Candidates with the same text share their rollouts, unless `apart`. `room` is how many more may be made."""

    def __init__(self, rollouts: Rollouts, stages: list[Batch], *, apart: bool = False, room: float = math.inf) -> None:
        self.room = room
        self._rollouts = rollouts
        self._apart = apart
        self._results: dict[str, list[list[RolloutResult]]] = {}
        self.stages = stages
        self.candidates: list[Candidate] = []

    def trials(self, candidate: Candidate, stages: int | None = None) -> list[RolloutResult]:
        """Those of its first `stages` stages, or of all that it has completed."""
        return [trial for stage in self._results.get(self._key(candidate), [])[:stages] for trial in stage]

    def distinct(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        first: dict[str, Candidate] = {}
        for candidate in candidates:
            first.setdefault(self._key(candidate), candidate)
        return list(first.values())

    def cost(self, candidates: Sequence[Candidate], stages: int) -> int:
        """The rollouts that `advance` would make."""
        done = (len(self._results.get(self._key(candidate), [])) for candidate in self.distinct(candidates))
        return sum(batch.size for count in done for batch in self.stages[count:stages])

    async def advance(self, candidates: Sequence[Candidate], stages: int) -> None:
        """All of them or none, since a stage that only some have met decides nothing."""
        if (cost := self.cost(candidates, stages)) > self.room:
            raise Halted("rollouts", "--max-rollouts is used up")
        self.room -= cost
        await gather(partial(self._advance, candidate, stages) for candidate in self.distinct(candidates))

    async def _advance(self, candidate: Candidate, stages: int) -> None:
        done = self._results.setdefault(self._key(candidate), [])
        for batch in self.stages[len(done) : stages]:
            done.append(await self._rollouts.measure(candidate.harness, batch, candidate.label * self._apart))

    def _key(self, candidate: Candidate) -> str:
        return candidate.label if self._apart else candidate.harness.digest
