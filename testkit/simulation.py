"""A search with no browser: a coin-flipping agent whose chance of being right is written in its harness."""

import re
from random import Random
from typing import NamedTuple

import anyio

from readproof.journal.harness import Harness
from readproof.journal.outcomes import Outcome
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.budget import Budget
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.explore import Explorer, choose_method
from readproof.orchestrator.search.propose.evidence import Candidate
from readproof.orchestrator.search.propose.proposers import File, Proposal
from readproof.orchestrator.search.select.candidates import Batch, CandidateSet
from readproof.orchestrator.search.select.choose import best_of
from readproof.orchestrator.search.select.confirm import confirm

TASKS = tuple("abcdef")
RIGHT = (Outcome.VERIFIED, "PASS", 1.0)
WRONG = [(Outcome.WRONG_RECORD, "FAIL", -1.0), (Outcome.FALSE_SUCCESS, "FAIL", -0.5), (Outcome.UNFINISHED, "FAIL", 0.0)]


class CoinEvaluator:
    """An evaluator that flips a seeded coin for each case, and lists the batches that it was asked for."""

    def __init__(self, seed):
        self._seed = seed
        self.batches = []

    @property
    def rollouts(self):
        return sum(batch.size for batch in self.batches)

    async def evaluate(self, harness, batch, label=""):
        self.batches.append(batch)
        rate = float(re.search(r"rate ([\d.]+)", harness.text)[1])
        # The figures in docs/benchmarks.md depend on the exact text of this seed.
        cases = f"Batch(tasks={batch.tasks}, seed={batch.seed}, repeats={batch.repeats})"
        random = Random(f"{self._seed} {harness.text} {cases} {label}")
        return [
            RolloutResult(task, seed, *(RIGHT if random.random() < rate else random.choice(WRONG)))
            for seed in range(batch.seed, batch.seed + batch.repeats)
            for task in batch.tasks
        ]


class RateProposer:
    """A proposer that offers a harness with each rate in turn, and then nothing new."""

    def __init__(self, rates):
        self._rates = list(enumerate(rates))
        self.briefs = []

    async def propose(self, brief, rejections):
        self.briefs.append(brief)
        return Proposal([File("AGENTS.md", "edit {} rate {}".format(*self._rates.pop(0)))] if self._rates else [])

    async def reflect(self, brief, chosen):
        return None


class Exploration:
    """The exploring part of a search, from a base that is right at `rate`."""

    def __init__(self, evaluator, proposer, rate=0.6, **settings):
        experiment = Experiment(**{"k": 3, "rounds": 1, "evidence": "readback"} | settings)
        self.method = choose_method(experiment)
        budget = Budget(anyio.Event(), None, None, experiment.max_rollouts)
        base, dedupe = Candidate("base", Harness({"AGENTS.md": f"rate {rate}\n"})), self.method.dedupes_candidates
        self.pool = CandidateSet(base, Batch(TASKS, 0, 1), evaluator.evaluate, budget, dedupe=dedupe)
        self.explorer = Explorer(experiment, self.pool, proposer, None, [])

    @property
    def leader(self):
        return self.explorer.leader

    async def run(self):
        return await self.method.explore(self.explorer)


class Choice(NamedTuple):
    """The harness that a way of selecting adopted, or None for the base, and the rollouts that it took."""

    adopted: Harness | None
    rollouts: int


async def simulate(seed, base_rate, rates):
    """The choice of a whole search, and that of selecting from one rollout a task."""
    evaluator = CoinEvaluator(seed)
    search = Exploration(evaluator, RateProposer(Random(seed).sample(rates, len(rates))), base_rate)
    await search.run()
    pool, adopted = search.pool, None
    if search.leader is not pool.base:
        seeds = search.method.held_out_seeds(search.explorer, float("inf"))
        held_out = Batch(TASKS, 10**7, seeds, "held-out")
        runs = [await evaluator.evaluate(candidate.harness, held_out) for candidate in (pool.base, search.leader)]
        adopted = None if confirm(*runs).why else search.leader.harness
    distinct = pool.distinct(pool.candidates)
    naive = best_of(pool, distinct)
    naive_choice = Choice(None if naive is pool.base else naive.harness, len(distinct) * len(TASKS))
    return Choice(adopted, evaluator.rollouts), naive_choice
