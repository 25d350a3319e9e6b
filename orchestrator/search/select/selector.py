"""Letting a model choose among candidates, blind: it sees what the agent did, and no harness or label."""

from collections.abc import Sequence
from random import Random
from string import ascii_uppercase

from msgspec import Struct

from readproof.orchestrator.runner.questions import Ask
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.briefs import Candidate
from readproof.orchestrator.search.propose.evidence import sensitive_in, trajectories
from readproof.workers.agents.prompt import parse_reply


class _Choice(Struct, frozen=True):
    choice: str


class ModelSelector:
    """`unusable` counts the replies that named no candidate. The first candidate is then taken."""

    def __init__(self, ask: Ask, evidence_size: int, *, readback: bool) -> None:
        self._ask = ask
        self._size = evidence_size
        self._readback = readback
        self.unusable = 0

    async def select(self, label: str, entries: Sequence[tuple[Candidate, Sequence[RolloutResult]]]) -> Candidate:
        if len(entries) == 1:
            return entries[0][0]
        by_letter = dict(zip(ascii_uppercase, Random(label).sample(entries, len(entries)), strict=False))
        text = "\n\n".join(
            f"# Harness {letter}\n{trajectories(trials, readback=self._readback, size=self._size // len(entries))}"
            for letter, (_, trials) in by_letter.items()
        )
        sensitive = sensitive_in([trial for _, trials in entries for trial in trials])
        reply = await self._ask(label, prompts.SELECTOR, text, prompts.choice_schema(by_letter), sensitive)
        try:
            return by_letter[parse_reply(reply, _Choice).choice.upper().removeprefix("HARNESS").strip()][0]
        except (ValueError, KeyError):
            self.unusable += 1
            return entries[0][0]
