"""The ways to choose among candidates that need no more rollouts: by their scores, or by asking a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_uppercase

from msgspec import Struct

from readproof.orchestrator.runner.questions import Ask, Question
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.evidence import Candidate, sensitive_in
from readproof.orchestrator.search.propose.trajectories import trajectories
from readproof.orchestrator.search.select.candidates import CandidateSet, CaseKey
from readproof.workers.agents.prompt import parse_reply


def ranked(pool: CandidateSet, candidates: Sequence[Candidate], cases: Sequence[CaseKey]) -> list[Candidate]:
    """The best on `cases` first. A tie goes to the first candidate, and then to the shortest harness."""

    def standing(candidate: Candidate) -> tuple[float, bool, int]:
        known = pool.known(candidate)
        return sum(known[case].score for case in cases), candidate is candidates[0], -len(candidate.harness.text)

    return sorted(candidates, key=standing, reverse=True)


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
