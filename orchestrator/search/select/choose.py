"""The ways to choose a leader among candidates: by their probes, by a race, or by asking a model."""

import math
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_uppercase

from msgspec import Struct

from readproof.orchestrator.runner.questions import Ask, Question
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.evidence import Candidate, sensitive_in, trajectories
from readproof.orchestrator.search.select.candidates import CandidateSet
from readproof.workers.agents.prompt import parse_reply

# A candidate leaves a race when it is Z_ELIMINATE standard errors short of beating the leader by MIN_EFFECT.
Z_ELIMINATE = 3
MIN_EFFECT = 0.2


def best_of(pool: CandidateSet, candidates: Sequence[Candidate]) -> Candidate:
    """The one with the best probe."""
    return _ranked(pool, candidates, 1)[0]


async def race(pool: CandidateSet, rivals: Sequence[Candidate], limit: float) -> AsyncIterator[tuple[int, Candidate]]:
    """Run more batches of only those candidates that may still be the best. The base always stays.

    After each batch it yields the number of batches so far, and the leader on them. Where the next batch would take
    the search above `limit` rollouts, the weakest candidates leave as well.
    """
    running = pool.distinct([pool.base, *rivals])
    for batches in range(1, len(pool.batches) + 1):
        await pool.advance(running, batches)
        leader, *others = _ranked(pool, running, batches)
        yield batches, leader
        contenders = [other for other in others if _may_win(pool, other, leader, batches)]
        remaining = limit - pool.budget.rollouts_used
        while contenders and pool.cost([pool.base, leader, *contenders], batches + 1) > remaining:
            contenders.pop()
        if not contenders:
            return
        running = [other for other in running if other is pool.base or other is leader or other in contenders]


def _ranked(pool: CandidateSet, candidates: Sequence[Candidate], batches: int) -> list[Candidate]:
    """The best first. A tie goes to the first candidate, which is the base, and then to the shortest harness."""

    def standing(candidate: Candidate) -> tuple[float, bool, int]:
        score = sum(result.score for result in pool.results(candidate, batches))
        return score, candidate is candidates[0], -len(candidate.harness.text)

    return sorted(candidates, key=standing, reverse=True)


def _may_win(pool: CandidateSet, other: Candidate, leader: Candidate, batches: int) -> bool:
    pairs = zip(pool.results(other, batches), pool.results(leader, batches), strict=True)
    differences = [theirs.score - leaders.score for theirs, leaders in pairs]
    mean = sum(differences) / len(differences)
    # As if two more cases had gone one each way: a few equal results are no proof that there is no noise.
    variance = (sum((difference - mean) ** 2 for difference in differences) + 2) / (len(differences) + 1)
    return mean + Z_ELIMINATE * math.sqrt(variance / len(differences)) > MIN_EFFECT


class _Choice(Struct, frozen=True):
    """A selecting model's reply."""

    choice: str


@dataclass
class ModelSelector:
    """A selector that asks a model. The model sees what the agent did under each harness, but no harness or label."""

    ask: Ask
    evidence_size: int
    readback: bool
    unusable: int = 0  # Replies that named no candidate. The first candidate is then taken.

    async def select(self, label: str, entries: Sequence[tuple[Candidate, Sequence[RolloutResult]]]) -> Candidate:
        if len(entries) == 1:
            return entries[0][0]
        by_letter = dict(zip(ascii_uppercase, Random(label).sample(entries, len(entries)), strict=False))
        size = self.evidence_size // len(entries)
        text = "\n\n".join(
            f"# Harness {letter}\n{trajectories(results, readback=self.readback, size=size)}"
            for letter, (_, results) in by_letter.items()
        )
        sensitive = sensitive_in([result for _, results in entries for result in results])
        reply = await self.ask(Question(label, prompts.SELECTOR, text, prompts.choice_schema(by_letter), sensitive))
        try:
            return by_letter[parse_reply(reply, _Choice).choice.upper().removeprefix("HARNESS").strip()][0]
        except (ValueError, KeyError):
            self.unusable += 1
            return entries[0][0]
