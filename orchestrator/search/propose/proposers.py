"""Who edits a harness, and the vetting that every edit goes through."""

import re
from typing import Protocol

from msgspec import Struct

from readproof.journal.harness import MAIN, Harness, tidy
from readproof.mockmed.proposer import rules_for
from readproof.orchestrator.runner.questions import Ask
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.briefs import Brief, Candidate, Focus
from readproof.orchestrator.search.propose.evidence import harness_diff, sensitive_in
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.validation import rejection_reason
from readproof.workers.agents.prompt import parse_reply

ATTEMPTS = 3


class File(Struct, frozen=True):
    path: str
    text: str


class Proposal(Struct, frozen=True):
    """Files that are left out carry over, and an empty one is deleted."""

    files: list[File]
    notes: str = ""

    def applied_to(self, files: dict[str, str]) -> Harness:
        edited = files | {file.path: tidy(file.text) for file in self.files}
        return Harness({path: text for path, text in edited.items() if text.strip()})


class Proposer(Protocol):
    async def propose(self, brief: Brief, objections: list[str]) -> Proposal:
        """`objections` are why its earlier tries were sent back. Raises `ValueError` for an unusable try."""

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None: ...


async def propose(proposer: Proposer, brief: Brief, base: Harness) -> Candidate:
    parents = tuple(dict.fromkeys([brief.start.label, *(c.label for c, _ in brief.tried if brief.focus == "compose")]))
    objections: list[str] = []
    while len(objections) < ATTEMPTS:
        try:
            proposal = await proposer.propose(brief, objections)
        except ValueError as error:
            objections.append(f"the reply was not one JSON object of the form asked for ({str(error)[:200]})")
            continue
        harness = proposal.applied_to(brief.start.harness.files)
        if (problem := rejection_reason(harness, base, brief.all_trials)) is None:
            return Candidate(brief.label, harness, parents, proposal.notes[:2_000])
        objections.append(problem)
    return Candidate(brief.label, brief.start.harness, parents, error=objections[-1])


def rule_based_edit(harness: Harness, evidence: str, focus: Focus) -> Proposal:
    rules = [rule for rule in rules_for(evidence, focus) if rule not in harness.text]
    current = harness.files[MAIN]
    text = current + ("" if current.splitlines()[-1].startswith("- ") else "\n") + "".join(f"- {r}\n" for r in rules)
    return Proposal([File(MAIN, text)], f"Added {len(rules)} of the rules that the evidence calls for.")


class ScriptedProposer:
    """A stand-in for a model on MockMed. It reads the same text that a model would, and adds rules by rote."""

    async def propose(self, brief: Brief, objections: list[str]) -> Proposal:
        return rule_based_edit(brief.start.harness, brief.text(None), brief.focus)

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None:
        added = re.findall(r"(?m)^\+- (.*)", harness_diff(brief.start.harness, chosen.harness))
        return Lesson("These rules were kept by an earlier search", " ".join(added)) if added else None


class ModelProposer:
    """It returns text and nothing else, so harness files are all that it can write."""

    def __init__(self, ask: Ask, evidence_size: int) -> None:
        self._ask = ask
        self._size = evidence_size

    async def propose(self, brief: Brief, objections: list[str]) -> Proposal:
        feedback = "".join(f"\n\nYour try {n} was sent back: {why}." for n, why in enumerate(objections, 1))
        # A weak model carries on the last trajectory unless it is asked again. And without the edit's name, the k
        # edits of a round would have one prompt, and at a low temperature one reply.
        ask = f"\n\n# Your edit, {brief.label.rpartition('-')[2]}\nWrite the harness again, with better rules."
        system, text = prompts.PROPOSER[brief.focus], brief.text(self._size) + ask + feedback
        reply = await self._ask(brief.label, system, text, prompts.PROPOSAL_SCHEMA, sensitive_in(brief.all_trials))
        return parse_reply(reply, Proposal)

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None:
        edits = {tried.harness.digest: f"Edit {n}" for n, (tried, _) in enumerate(brief.tried, 1)}
        kept = (edits | {brief.start.harness.digest: "No edit"}).get(chosen.harness.digest, "No edit")
        text = f"{brief.text(self._size)}\n\n{kept} was kept."
        reply = await self._ask(
            brief.label, prompts.REFLECTOR, text, prompts.LESSON_SCHEMA, sensitive_in(brief.all_trials)
        )
        try:
            lesson = parse_reply(reply, Lesson)
        except ValueError:
            return None
        return Lesson(*(" ".join(part.split())[:500] for part in (lesson.cue, lesson.lesson)))
