"""The candidates of a search, the batches of cases that they are run on, and their results so far."""

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import fmean

from msgspec import Struct

from readproof.common.concurrency import gather
from readproof.journal.harness import Harness
from readproof.journal.meta import Split
from readproof.orchestrator.runner.budget import Budget
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.evidence import Candidate

# A race stops at about this many rollouts of one candidate.
MOST_CASES = 150


class Batch(Struct, frozen=True):
    """A set of cases: each task with the seeds from `seed` to `seed + repeats - 1`, on training or held-out rows."""

    tasks: tuple[str, ...]
    seed: int
    repeats: int
    split: Split = "training"

    @property
    def size(self) -> int:
        return len(self.tasks) * self.repeats


Evaluate = Callable[[Harness, Batch, str], Awaitable[list[RolloutResult]]]


class Scores(Struct, frozen=True):
    """The totals of some results.

    `mean_reward` and `mean_score` leave out the rollouts that have none. `merit`, which candidates are ranked by, is
    the mean score with those rollouts taken at the lowest.
    """

    rollouts: int
    right: int
    harmful: int
    unscored: int
    mean_reward: float | None
    merit: float | None
    # Release 0.1.0 stored none.
    mean_score: float | None = None

    @classmethod
    def of(cls, results: Sequence[RolloutResult]) -> "Scores":
        rewards = [result.reward for result in results if result.reward is not None]
        scores = [result.verdict_score for result in results if result.verdict_score is not None]
        return cls(
            rollouts=len(results),
            right=sum(result.right for result in results),
            harmful=sum(result.harmful for result in results),
            unscored=len(results) - len(rewards),
            mean_reward=fmean(rewards) if rewards else None,
            merit=fmean(result.score for result in results) if results else None,
            mean_score=fmean(scores) if scores else None,
        )


class CandidateSet:
    """The candidates for one group of tasks, with their results. All are run on the same batches, in the same order.

    With `dedupe`, candidates that have the same text share their rollouts. Every rollout is taken from `budget`.
    """

    def __init__(self, base: Candidate, first: Batch, evaluate: Evaluate, budget: Budget, *, dedupe: bool) -> None:
        self.base = base
        self.budget = budget
        self.tasks = first.tasks
        self.candidates = [base]
        self.batches = _doubling_batches(first)
        self._evaluate = evaluate
        self._dedupe = dedupe
        self._results: dict[str, list[list[RolloutResult]]] = {}

    def results(self, candidate: Candidate, batches: int | None = None) -> list[RolloutResult]:
        """Those of its first `batches` batches, or of all that it has completed."""
        return [result for batch in self._completed(candidate)[:batches] for result in batch]

    def probes(self, candidates: Sequence[Candidate]) -> list[tuple[Candidate, list[RolloutResult]]]:
        """Each distinct candidate, with its results on the first batch."""
        return [(candidate, self.results(candidate, 1)) for candidate in self.distinct(candidates)]

    def distinct(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        first: dict[str, Candidate] = {}
        for candidate in candidates:
            first.setdefault(self._key(candidate), candidate)
        return list(first.values())

    def cost(self, candidates: Sequence[Candidate], batches: int) -> int:
        """The rollouts that `advance` would make."""
        done = (len(self._completed(candidate)) for candidate in self.distinct(candidates))
        return sum(batch.size for count in done for batch in self.batches[count:batches])

    async def advance(self, candidates: Sequence[Candidate], batches: int) -> None:
        """Run them through the first `batches` batches: all of them or none, since a part decides nothing."""
        self.budget.take_rollouts(self.cost(candidates, batches))
        await gather(partial(self._advance, candidate, batches) for candidate in self.distinct(candidates))

    async def _advance(self, candidate: Candidate, batches: int) -> None:
        done = self._completed(candidate)
        for batch in self.batches[len(done) : batches]:
            done.append(await self._evaluate(candidate.harness, batch, "" if self._dedupe else candidate.label))

    def _completed(self, candidate: Candidate) -> list[list[RolloutResult]]:
        return self._results.setdefault(self._key(candidate), [])

    def _key(self, candidate: Candidate) -> str:
        return candidate.harness.digest if self._dedupe else candidate.label


def _doubling_batches(first: Batch) -> list[Batch]:
    """Batches of fresh seeds, each of which doubles the cases that a candidate has been run on."""
    most = math.ceil(MOST_CASES / len(first.tasks))
    batches, seeds = [first], first.repeats
    while seeds < most:
        batches.append(Batch(first.tasks, first.seed + seeds, min(seeds, most - seeds)))
        seeds += batches[-1].repeats
    return batches
