"""Racing candidates: more rollouts go only to those that may still be the best."""

import math
from collections.abc import AsyncIterator, Sequence

from readproof.orchestrator.search.propose.briefs import Candidate
from readproof.orchestrator.search.select.pool import CandidatePool

# A candidate leaves when it is this many standard errors short of beating the leader by a worthwhile margin.
Z_ELIMINATE = 3
MIN_EFFECT = 0.2


def ranked(pool: CandidatePool, candidates: Sequence[Candidate], stages: int) -> list[Candidate]:
    """The best first. A tie goes to the first candidate, which is the base, and then to the shortest harness."""

    def standing(candidate: Candidate) -> tuple[float, bool, int]:
        merit = sum(trial.merit for trial in pool.trials(candidate, stages))
        return merit, candidate is candidates[0], -len(candidate.harness.text)

    return sorted(candidates, key=standing, reverse=True)


def best_of(pool: CandidatePool, candidates: Sequence[Candidate], stages: int) -> Candidate:
    return ranked(pool, candidates, stages)[0]


async def race(
    pool: CandidatePool, base: Candidate, rivals: Sequence[Candidate], keep: float = 0
) -> AsyncIterator[Candidate]:
    """Yields the leader after each stage that every contender has completed. The base never leaves the pool.

    It leaves `keep` of the pool's room unused: where a stage would not fit, the weakest contenders leave as well.
    """
    running = pool.distinct([base, *rivals])
    for stages in range(1, len(pool.stages) + 1):
        await pool.advance(running, stages)
        leader, *others = ranked(pool, running, stages)
        yield leader
        doubtful = [other for other in others if _may_win(pool, other, leader, stages)]
        while doubtful and pool.cost([base, leader, *doubtful], stages + 1) > pool.room - keep:
            doubtful.pop()
        if not doubtful:
            return
        running = [other for other in running if other is base or other is leader or other in doubtful]


def _may_win(pool: CandidatePool, other: Candidate, leader: Candidate, stages: int) -> bool:
    pairs = zip(pool.trials(other, stages), pool.trials(leader, stages), strict=True)
    gaps = [theirs.merit - leaders.merit for theirs, leaders in pairs]
    mean = sum(gaps) / len(gaps)
    # As if two more cases had gone one each way: a few equal results are no proof that there is no noise.
    variance = (sum((gap - mean) ** 2 for gap in gaps) + 2) / (len(gaps) + 1)
    return mean + Z_ELIMINATE * math.sqrt(variance / len(gaps)) > MIN_EFFECT
