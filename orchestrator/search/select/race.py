"""A race between a leader and its rivals, which spends rollouts only where they can still change the choice.

The rivals were probed on cases that the leader failed, where anything looks better than the leader. Those cases can
show that a rival is hopeless, and can rank the rivals. But a lead over the leader is measured on fresh seeds.
"""

import math
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from itertools import count
from statistics import fmean
from typing import NamedTuple

from readproof.orchestrator.search.propose.evidence import Candidate
from readproof.orchestrator.search.select.candidates import Batch, CandidateSet, CaseKey
from readproof.orchestrator.search.select.choose import ranked
from readproof.orchestrator.search.select.failures import (
    ENOUGH_FAILURES,
    FLAWLESS_CASES,
    failed_cases,
    leaves_little,
    weak_tasks,
)

# A race stops at the seeds that would give one candidate about this many cases over all tasks.
MOST_CASES = 150
# The least lead in score that is worth racing for.
MIN_EFFECT = 0.2
# In standard errors: how far a rival must be short of a worthwhile lead to leave, and how far ahead to have won.
Z_LEAVE = 3
Z_WIN = 2.5


class Lead(NamedTuple):
    """By how much one candidate's mean score is above another's, with each task weighing the same."""

    mean: float
    error: float

    @property
    def at_most(self) -> float:
        return self.mean + Z_LEAVE * self.error

    @property
    def at_least(self) -> float:
        return self.mean - Z_WIN * self.error


class Race:
    """One race. It leaves `kept` of the budget's rollouts unused."""

    def __init__(self, pool: CandidateSet, leader: Candidate, rivals: Sequence[Candidate], kept: float) -> None:
        self._pool = pool
        self._leader = leader
        self._rivals = list(rivals)  # The best first, once they have been ranked.
        self._kept = kept
        self._first_seed = pool.unused_seed()
        self._seeds = 0
        self._broken: set[str] = set()  # Tasks on which a rival that was ahead did worse than the leader.
        self._open = self._open_tasks()

    async def run(self, probes: Sequence[CaseKey]) -> AsyncIterator[Candidate]:
        """Yields each rival that gets clearly ahead, in case a limit ends the race, and last of all the winner."""
        await self._run_if_affordable(self._rivals, failed_cases(self._pool, self._leader, probes))
        most_seeds = math.ceil(MOST_CASES / len(self._pool.tasks))
        while best := self._thin_out():
            if self._lead(best).at_least > 0:
                if await self._stays_ahead(best):
                    yield best
                    if len(self._rivals) == 1:
                        return
            elif self._leader is not self._pool.base and leaves_little(self._pool.results(self._leader)):
                self._rivals = []
                break
            if self._seeds >= most_seeds or not await self._run_seeds(min(most_seeds, self._next_seeds())):
                break
        yield await self._decide(finished=self._seeds >= most_seeds)

    def _thin_out(self) -> Candidate | None:
        """Drop the rivals that cannot win by enough, and return the best of the rest."""
        leads = {rival.label: self._lead(rival) for rival in self._rivals if not self._is_hopeless(rival)}
        worthwhile = self._worthwhile()
        hopeful = [rival for rival in self._rivals if rival.label in leads and leads[rival.label].at_most > worthwhile]
        if not hopeful:
            self._rivals = []
            return None
        hopeful.sort(key=lambda rival: len(rival.harness.text))
        shared = self._shared(hopeful)
        best, *others = ranked(self._pool, hopeful, shared)
        # Beside a large gain, a small difference between two rivals is not worth the rollouts.
        worthwhile = max(worthwhile, leads[best.label].at_least / 2)
        cases = [case for case in shared if case.task in self._open]
        self._rivals = [best, *(one for one in others if self._compare(one, best, cases).at_most > worthwhile)]
        return best

    def _is_hopeless(self, rival: Candidate) -> bool:
        """Whether it was wrong wherever the leader was, in enough cases."""
        theirs, ours = self._pool.known(rival), self._pool.known(self._leader)
        fixed = [result.right for case, result in theirs.items() if case in ours and not ours[case].right]
        return len(fixed) >= ENOUGH_FAILURES and not any(fixed)

    def _worthwhile(self) -> float:
        """The least lead on the open tasks. Where they are few, it must be larger to count for much over all tasks."""
        scores = [result.score for result in self._pool.known(self._leader).values() if result.task in self._open]
        room = 1 - fmean(scores)
        return min(MIN_EFFECT * math.sqrt(len(self._pool.tasks) / len(self._open)), max(MIN_EFFECT / 2, room / 2))

    def _open_tasks(self) -> list[str]:
        """The tasks on which the candidates can still differ."""
        weak = self._broken.union(weak_tasks(self._pool.results(self._leader)))
        tasks = [task for task in self._pool.tasks if task in weak]
        return [task for task in tasks if not self._defeats_all(task)] or tasks

    def _defeats_all(self, task: str) -> bool:
        for candidate in (self._leader, *self._rivals):
            rights = [result.right for result in self._pool.known(candidate).values() if result.task == task]
            if len(rights) < ENOUGH_FAILURES or any(rights):
                return False
        return True

    def _lead(self, rival: Candidate) -> Lead:
        """Over the leader, on the open tasks, and on no case that was chosen for the leader's result in it."""
        pool, tasks = self._pool, self._open
        shared = set(self._shared([rival, self._leader]))
        cases = [case for case in shared if case.seed >= self._first_seed and case.task in tasks]
        if len(tasks) == len(pool.tasks):
            # The first seeds of every task are a fair sample too, as far as both have them all.
            whole = next(seeds for seeds in count() if not shared.issuperset(pool.first_cases(seeds + 1)))
            cases = list({*cases, *pool.first_cases(whole)})
        return self._compare(rival, self._leader, cases)

    def _compare(self, one: Candidate, other: Candidate, cases: Sequence[CaseKey]) -> Lead:
        if not cases:
            return Lead(0, math.inf)
        ones, others = self._pool.known(one), self._pool.known(other)
        totals: defaultdict[str, float] = defaultdict(float)
        counts, squares = Counter(case.task for case in cases), 0.0
        for case in cases:
            difference = ones[case].score - others[case].score
            totals[case.task] += difference
            squares += difference**2
        tasks = sorted(counts)  # So that rounding is the same after a resume.
        mean = fmean(totals[task] / counts[task] for task in tasks)
        within = squares - sum(totals[task] ** 2 / counts[task] for task in tasks)
        overall = squares - sum(totals.values()) ** 2 / len(cases)
        # As if two more cases had gone one each way: a few equal results are no proof that there is no noise. With
        # few cases of each task, the spread over all tasks stands in for that within one, which it bounds.
        variance = (overall + 2) / (len(cases) + 1)
        if len(cases) >= 3 * len(tasks):
            variance = (within + 2) / (len(cases) - len(tasks) + 1)
        return Lead(mean, math.sqrt(variance * sum(1 / counts[task] for task in tasks)) / len(tasks))

    def _shared(self, candidates: Sequence[Candidate]) -> list[CaseKey]:
        first, *others = (self._pool.known(candidate).keys() for candidate in candidates)
        return list(set(first).intersection(*others))

    async def _stays_ahead(self, rival: Candidate) -> bool:
        """Whether it is still clearly ahead once the tasks that it may have broken are raced too."""
        if await self._check(rival):
            return True
        return await self._run_seeds(max(1, self._seeds)) and self._lead(rival).at_least > 0

    async def _check(self, rival: Candidate) -> bool:
        """Run it on the tasks that it has not raced, and open those where it does worse. Returns whether none did."""
        pool, tasks = self._pool, self._open
        # A task may have opened only after the last rollouts.
        raced = {case.task for case in pool.known(rival) if case.task in tasks}
        closed = [task for task in pool.tasks if task not in raced]
        for seeds in range(math.ceil(FLAWLESS_CASES / len(pool.tasks)), 0, -1):
            if await self._run_if_affordable([rival], pool.first_cases(seeds, closed)):
                break
        theirs, ours = pool.known(rival), pool.known(self._leader)
        lost = Counter[str]()
        for case in theirs.keys() & ours.keys():
            lost[case.task] += ours[case].right - theirs[case].right
        # If the leader slips on these tasks too, then one lost case says nothing.
        slips = any(not result.right for result in ours.values() if result.task in closed)
        worse = {task for task in closed if lost[task] > slips}
        self._broken |= worse
        self._open = self._open_tasks()
        return not worse

    def _next_seeds(self) -> int:
        """Half as many again, and at least two more cases."""
        return self._seeds + max(self._seeds // 2, math.ceil(2 / len(self._open)))

    async def _run_seeds(self, seeds: int) -> bool:
        """Run the open tasks on that many fresh seeds. If rollouts are short, the weakest rivals leave."""
        cases = Batch(tuple(self._open), self._first_seed, seeds).cases
        for staying in range(len(self._rivals), 0, -1):
            if await self._run_if_affordable(self._rivals[:staying], cases):
                self._rivals, self._seeds = self._rivals[:staying], seeds
                self._open = self._open_tasks()
                return True
        return False

    async def _run_if_affordable(self, rivals: Sequence[Candidate], cases: Sequence[CaseKey]) -> bool:
        running = [self._leader, *rivals]
        if self._pool.cost(running, cases) > max(0, self._pool.budget.rollouts_left - self._kept):
            return False
        await self._pool.advance(running, cases)
        return True

    async def _decide(self, *, finished: bool) -> Candidate:
        """The winner of a race that ran out of rivals, seeds or rollouts."""
        few_tasks = 3 * len(self._open) <= len(self._pool.tasks)
        least = self._worthwhile() if few_tasks else 0
        for rival in self._rivals:
            lead = self._lead(rival)
            # A race that was cut short goes by what there is. The held-out test is the guard against luck.
            too_small = lead.mean < (max(least, lead.error) if finished else 0)
            if too_small or not self._pool.changes(rival, self._leader).fixed:
                continue
            await self._check(rival)
            if self._compare(rival, self._leader, self._shared([rival, self._leader])).mean > 0:
                return rival
        return self._leader
