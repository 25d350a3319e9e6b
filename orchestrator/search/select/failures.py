"""Where a candidate fails: finding such cases, and telling a weak task from bad luck."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.evidence import Candidate
from readproof.orchestrator.search.select.candidates import CandidateSet, CaseKey

# A leader must be right in this many cases before we believe that there is nothing to repair.
FLAWLESS_CASES = 24
# It takes this many failures to show that a task is weak, or that an edit does not help.
ENOUGH_FAILURES = 3
# A task that has failed is run on up to this many seeds, to see whether it does so again.
_MOST_SEEDS = 8
# A task is weak if it fails more often than this.
_WEAK_RATE = 0.25
# The weak tasks stand out if they fail this many times as often as the others.
_STANDS_OUT = 4
# A leader that fails no more often than this, and has no weak task, leaves too little to gain for another round.
_LITTLE = 0.15


class Failures(NamedTuple):
    """In how many of some cases a candidate was not right."""

    wrong: int
    cases: int

    def rate(self, doubt: float = 0) -> float:
        """The share of failures, as if `doubt` more cases had gone each way."""
        return (self.wrong + doubt) / (self.cases + 2 * doubt)


def failures_by_task(results: Sequence[RolloutResult]) -> dict[str, Failures]:
    wrong = Counter(result.task for result in results if not result.right)
    return {task: Failures(wrong[task], cases) for task, cases in Counter(result.task for result in results).items()}


def weak_tasks(results: Sequence[RolloutResult]) -> list[str]:
    """The tasks on which there is most to gain. That is all of them, unless some stand out."""
    by_task = failures_by_task(results)
    weak = _often_wrong(by_task)
    rest = _total(failures for task, failures in by_task.items() if task not in weak)
    stand_out = weak and _total(by_task[task] for task in weak).rate() >= _STANDS_OUT * rest.rate(0.5)
    return weak if stand_out else list(by_task)


def leaves_little(results: Sequence[RolloutResult]) -> bool:
    by_task = failures_by_task(results)
    return len(results) >= FLAWLESS_CASES and not _often_wrong(by_task) and _total(by_task.values()).rate() <= _LITTLE


async def find_failures(pool: CandidateSet, leader: Candidate, seeds: int, keep: int) -> None:
    """Run it on `seeds` seeds of each task, and on more until it is clear where it fails, if anywhere.

    At least `keep` rollouts are left over for probes.
    """
    budget, tasks = pool.budget, list(pool.tasks)
    spare = budget.rollouts_left - keep
    while pool.cost([leader], cases := pool.first_cases(seeds, tasks)) <= spare:
        await pool.advance([leader], cases)
        by_task = failures_by_task(pool.results(leader))
        wrong = sum(failures.wrong for failures in by_task.values())
        if wrong:
            # More failures are worth having only if there are rollouts to spare after probing on them.
            spare = (budget.rollouts_left - keep * max(ENOUGH_FAILURES, len(tasks))) / 4
            tasks = [task for task in pool.tasks if 0 < by_task[task].wrong < ENOUGH_FAILURES]
            mostly_wrong = wrong >= ENOUGH_FAILURES and _total(by_task.values()).rate() > 0.5
            if seeds >= _MOST_SEEDS or mostly_wrong or not tasks:
                return
        elif len(cases) >= FLAWLESS_CASES:
            return
        else:
            spare = budget.rollouts_left - keep
        seeds = 2 * seeds if wrong else min(2 * seeds, -(-FLAWLESS_CASES // len(tasks)))


def failed_cases(pool: CandidateSet, leader: Candidate, first: Sequence[CaseKey] = ()) -> list[CaseKey]:
    """A few cases that it failed: `--repeats` of each task, the weakest first, and more if that gives too few.

    Within a task, those in `first` are preferred.
    """
    results = pool.results(leader)
    by_task, seen = failures_by_task(results), Counter[str]()
    places = {}
    for case in sorted((CaseKey.of(one) for one in results if not one.right), key=lambda case: case not in first):
        seen[case.task] += 1
        places[case] = (seen[case.task], -by_task[case.task].rate(1))
    enough = sum(number <= pool.first.repeats for number, _ in places.values())
    return sorted(places, key=places.__getitem__)[: max(enough, ENOUGH_FAILURES)]


def _often_wrong(by_task: dict[str, Failures]) -> list[str]:
    return [task for task, failures in by_task.items() if failures.wrong > _WEAK_RATE * failures.cases]


def _total(counts: Iterable[Failures]) -> Failures:
    each = list(counts)
    return Failures(sum(one.wrong for one in each), sum(one.cases for one in each))
