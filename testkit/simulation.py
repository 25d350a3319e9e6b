"""A search with no browser: a coin-flipping agent whose chance of being right is written in its harness."""

import math
import re
from random import Random

from readproof.journal.harness import Harness
from readproof.journal.outcomes import Outcome
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.explore import Explorer, Method
from readproof.orchestrator.search.propose.proposers import File, Proposal
from readproof.orchestrator.search.select.confirm import confirm, pairs_needed
from readproof.orchestrator.search.select.pool import Batch
from readproof.orchestrator.search.select.race import best_of

TASKS = tuple("abcdef")
RIGHT = (Outcome.VERIFIED, "PASS", 1.0)
WRONG = [(Outcome.WRONG_RECORD, "FAIL", -1.0), (Outcome.FALSE_SUCCESS, "FAIL", -0.5), (Outcome.UNFINISHED, "FAIL", 0.0)]


class Coins:
    def __init__(self, seed):
        self._seed = seed
        self.batches = []

    @property
    def rollouts(self):
        return sum(len(batch.tasks) * batch.repeats for _, batch in self.batches)

    async def measure(self, harness, batch, label=""):
        self.batches.append((harness, batch))
        rate = float(re.search(r"rate ([\d.]+)", harness.text)[1])
        random = Random(f"{self._seed} {harness.text} {batch} {label}")
        return [
            RolloutResult(task, seed, *(RIGHT if random.random() < rate else random.choice(WRONG)))
            for seed in range(batch.seed, batch.seed + batch.repeats)
            for task in batch.tasks
        ]


class Rates:
    """Proposes a harness with each rate in turn, and then nothing new."""

    def __init__(self, rates):
        self._rates = list(enumerate(rates))
        self.briefs = []

    async def propose(self, brief, objections):
        self.briefs.append(brief)
        return Proposal([File("AGENTS.md", "edit {} rate {}".format(*self._rates.pop(0)))] if self._rates else [])

    async def reflect(self, brief, chosen):
        return None


def explorer(rollouts, proposer, rate=0.6, **changes):
    settings = {"sequential": False, "k": 3, "rounds": 1, "readback": True, "as_published": False} | changes
    method = Method(proposer=proposer, selector=None, lessons=[], **settings)
    return Explorer(rollouts, method, Harness({"AGENTS.md": f"rate {rate}\n"}), Batch(TASKS, 0, 1))


async def simulate(seed, base, rates):
    """The adopted harness or None and the rollouts spent; then the same for selection from one rollout a task."""
    coins = Coins(seed)
    search = explorer(coins, Rates(Random(seed).sample(rates, len(rates))), base)
    await search.run()
    pool, adopted = search.pool, None
    if search.leader is not search.base:
        repeats = math.ceil(pairs_needed(pool.trials(search.base), pool.trials(search.leader)) / len(TASKS))
        runs = [await coins.measure(c.harness, Batch(TASKS, 10**7, repeats)) for c in (search.base, search.leader)]
        adopted = None if confirm(*runs).why else search.leader.harness
    distinct = pool.distinct(pool.candidates)
    naive = best_of(pool, distinct, 1)
    return adopted, coins.rollouts, None if naive is search.base else naive.harness, len(distinct) * len(TASKS)
