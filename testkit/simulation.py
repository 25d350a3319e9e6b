"""A search with no browser: a coin-flipping agent whose chances of being right are written in its harness."""

from hashlib import blake2b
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
from readproof.orchestrator.search.select.confirm import confirm

TASKS = tuple("abcdef")
RIGHT = (Outcome.VERIFIED, "PASS", 1.0)
WRONG = [(Outcome.WRONG_RECORD, "FAIL", -1.0), (Outcome.FALSE_SUCCESS, "FAIL", -0.5), (Outcome.UNFINISHED, "FAIL", 0.0)]


def per_task(rate):
    """The chance of being right on each task, from one chance for all or from a tuple."""
    return rate if isinstance(rate, tuple) else (rate,) * len(TASKS)


def harness_text(name, rate):
    return f"{name} rate {' '.join(map(str, per_task(rate)))}\n"


def rates_of(harness):
    return tuple(map(float, harness.text.partition("rate ")[2].split()))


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
        rates, coin = dict(zip(TASKS, rates_of(harness), strict=True)), f"{self._seed} {harness.text} {label}"
        return [
            RolloutResult(task, seed, *_flip(f"{coin} {task} {seed}", rates[task]))
            for seed in range(batch.seed, batch.seed + batch.repeats)
            for task in batch.tasks
        ]


def _flip(coin, rate):
    """A case has one result under a harness, whichever batch it is in, so that two methods meet the same luck."""
    draw = int.from_bytes(blake2b(coin.encode(), digest_size=6).digest(), "big")
    return RIGHT if draw / 2**48 < rate else WRONG[draw % len(WRONG)]


class RateProposer:
    """A proposer that offers a harness with each rate in turn, and then nothing new. None keeps the edited one's."""

    def __init__(self, rates):
        self._rates = list(enumerate(rates))
        self.briefs = []

    async def propose(self, brief, rejections):
        self.briefs.append(brief)
        if not self._rates:
            return Proposal([])
        number, rate = self._rates.pop(0)
        rate = rates_of(brief.start.harness) if rate is None else rate
        return Proposal([File("AGENTS.md", harness_text(f"edit {number}", rate))])

    async def reflect(self, brief, chosen):
        return None


class Exploration:
    """The exploring part of a search, from a base that is right at `rate`."""

    def __init__(self, evaluator, proposer, rate=0.6, **settings):
        experiment = Experiment(**{"k": 3, "rounds": 1, "evidence": "readback"} | settings)
        self.method = choose_method(experiment)
        budget = Budget(anyio.Event(), None, None, experiment.max_rollouts)
        base = Candidate("base", Harness({"AGENTS.md": harness_text("base", rate)}))
        dedupe = self.method.dedupes_candidates
        self.pool = CandidateSet(base, Batch(TASKS, 0, 1), evaluator.evaluate, budget, dedupe=dedupe)
        self.explorer = Explorer(experiment, self.pool, proposer, None, [])

    @property
    def leader(self):
        return self.explorer.leader

    async def run(self):
        return await self.method.explore(self.explorer)


class Choice(NamedTuple):
    """The rates of the harness that a search adopted, or None if it kept the base, and the rollouts that it took."""

    adopted: tuple[float, ...] | None
    exploring: int
    held_out: int


async def simulate(seed, base_rate, edit_rate=None, k=2, rounds=3, **settings):
    """A whole search in which one edit of the first round has `edit_rate`, and every other edit changes nothing."""
    rates = [None] * (3 * k * rounds)
    rates[Random(seed).randrange(3 * k)] = edit_rate
    evaluator = CoinEvaluator(seed)
    search = Exploration(evaluator, RateProposer(rates), base_rate, k=k, rounds=rounds, **settings)
    await search.run()
    exploring, base = evaluator.rollouts, search.pool.base
    held_out = Batch(TASKS, 10**7, search.method.held_out_seeds(search.explorer, float("inf")), "held-out")
    runs = [await evaluator.evaluate(one.harness, held_out) for one in search.pool.distinct([base, search.leader])]
    adopted = search.leader is not base and not confirm(*runs).why
    return Choice(rates_of(search.leader.harness) if adopted else None, exploring, evaluator.rollouts - exploring)
