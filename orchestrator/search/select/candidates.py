"""The candidates of a search, the cases that they are run on, and their results so far."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from readproof.common.concurrency import gather
from readproof.journal.harness import Harness
from readproof.journal.meta import Split
from readproof.orchestrator.runner.budget import Budget
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.evidence import Candidate


class CaseKey(NamedTuple):
    """What names a case. Cases sort by seed and then task, as a run's results do."""

    seed: int
    task: str

    @classmethod
    def of(cls, result: RolloutResult) -> "CaseKey":
        return cls(result.seed, result.task)


class Batch(Struct, frozen=True):
    """A set of cases: each task with the seeds from `seed` to `seed + repeats - 1`, on training or held-out rows."""

    tasks: tuple[str, ...]
    seed: int
    repeats: int
    split: Split = "training"

    @property
    def size(self) -> int:
        return len(self.tasks) * self.repeats

    @property
    def cases(self) -> list[CaseKey]:
        """Each task comes once before any comes again."""
        return [CaseKey(self.seed + number, task) for number in range(self.repeats) for task in self.tasks]


def batches_of(cases: Iterable[CaseKey], tasks: Sequence[str]) -> list[Batch]:
    """Batches that hold exactly these training cases, each with its tasks in the order of `tasks`."""
    wanted = set(cases)
    spans: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
    for seed, task in wanted:
        if (seed - 1, task) not in wanted:
            end = seed + 1
            while (end, task) in wanted:
                end += 1
            spans[seed, end - seed].add(task)
    return [Batch(tuple(task for task in tasks if task in spans[span]), *span) for span in sorted(spans)]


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


class Changes(Struct, frozen=True):
    """How many of the cases that two candidates were both run on one of them fixed, and how many it broke."""

    cases: int
    fixed: int
    broken: int


class CandidateSet:
    """The candidates for one group of tasks, with their results. Each is run at most once on a case.

    With `dedupe`, candidates that have the same text share their rollouts. Every rollout is taken from `budget`.
    """

    def __init__(self, base: Candidate, first: Batch, evaluate: Evaluate, budget: Budget, *, dedupe: bool) -> None:
        self.base = base
        self.budget = budget
        self.first = first
        self.tasks = first.tasks
        self.candidates = [base]
        self._evaluate = evaluate
        self._dedupe = dedupe
        self._by_label: dict[str, dict[CaseKey, RolloutResult]] = {}
        self._by_key: dict[str, dict[CaseKey, RolloutResult]] = {}

    def first_cases(self, seeds: int, tasks: Iterable[str] | None = None) -> list[CaseKey]:
        """The first `seeds` seeds of each task."""
        return Batch(self.tasks if tasks is None else tuple(tasks), self.first.seed, seeds).cases

    def unused_seed(self) -> int:
        """The seed from which on no candidate has been run."""
        return max((case.seed + 1 for known in self._by_key.values() for case in known), default=self.first.seed)

    def known(self, candidate: Candidate) -> dict[CaseKey, RolloutResult]:
        """Its results by case."""
        if candidate.label not in self._by_label:
            key = candidate.harness.digest if self._dedupe else candidate.label
            self._by_label[candidate.label] = self._by_key.setdefault(key, {})
        return self._by_label[candidate.label]

    def results(self, candidate: Candidate, cases: Iterable[CaseKey] | None = None) -> list[RolloutResult]:
        """All that it has, or those that it has on `cases`, by seed and then task."""
        known = self.known(candidate)
        return [known[case] for case in sorted(known if cases is None else known.keys() & cases)]

    def with_results(
        self, candidates: Sequence[Candidate], cases: Sequence[CaseKey]
    ) -> list[tuple[Candidate, list[RolloutResult]]]:
        """Each distinct candidate, with its results on those cases."""
        return [(candidate, self.results(candidate, cases)) for candidate in self.distinct(candidates)]

    def changes(self, candidate: Candidate, other: Candidate) -> Changes:
        """What `candidate` changed from `other`."""
        new, old = self.known(candidate), self.known(other)
        differences = [new[case].right - old[case].right for case in new.keys() & old.keys()]
        return Changes(len(differences), differences.count(1), differences.count(-1))

    def changes_from_parent(self, candidate: Candidate) -> Changes | None:
        parent = next((other for other in self.candidates if other.label in candidate.parents[:1]), None)
        return self.changes(candidate, parent) if parent else None

    def distinct(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        first: dict[int, Candidate] = {}
        for candidate in candidates:
            first.setdefault(id(self.known(candidate)), candidate)
        return list(first.values())

    def cost(self, candidates: Sequence[Candidate], cases: Sequence[CaseKey]) -> int:
        """The rollouts that `advance` would make."""
        return sum(len(set(cases) - self.known(candidate).keys()) for candidate in self.distinct(candidates))

    async def advance(self, candidates: Sequence[Candidate], cases: Sequence[CaseKey]) -> None:
        """Run them on those of the cases that they lack: all or none, since a part decides nothing."""
        self.budget.take_rollouts(self.cost(candidates, cases))
        await gather(
            partial(self._run, candidate, batch)
            for candidate in self.distinct(candidates)
            for batch in batches_of(set(cases) - self.known(candidate).keys(), self.tasks)
        )

    async def _run(self, candidate: Candidate, batch: Batch) -> None:
        results = await self._evaluate(candidate.harness, batch, "" if self._dedupe else candidate.label)
        self.known(candidate).update((CaseKey.of(result), result) for result in results)
