"""Who edits a harness, and the validation that every edit goes through."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from readproof.journal.harness import MAIN, Harness, tidy
from readproof.journal.screen import clip
from readproof.orchestrator.runner.questions import Ask, Question
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.evidence import Brief, Candidate, Focus, as_files, harness_diff, sensitive_in
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.trajectories import shortened
from readproof.orchestrator.search.propose.validation import MAX_GROWTH, rejection_reason
from readproof.workers.agents.prompt import parse_reply

TRIES = 3


class UnusableProposal(Exception):
    """The error for a try that gave no edit. Its message is for the proposer."""


class File(Struct, frozen=True):
    """The whole new text of one harness file."""

    path: str
    text: str


class Proposal(Struct, frozen=True):
    """A proposer's edit to a harness. Files that it leaves out stay as they are, and an empty one is deleted."""

    files: list[File]
    notes: str = ""

    def applied_to(self, files: dict[str, str]) -> Harness:
        edited = files | {file.path: tidy(file.text) for file in self.files}
        return Harness({path: text for path, text in edited.items() if text.strip()})


class Proposer(Protocol):
    """Whatever edits harnesses in a search: a model, a program or a script."""

    async def propose(self, brief: Brief, rejections: list[str]) -> Proposal:
        """`rejections` are why its earlier tries were rejected. Raises `UnusableProposal`."""

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None: ...


async def propose(proposer: Proposer, brief: Brief, base: Harness) -> Candidate:
    """Ask for an edit until one is valid, or the tries run out."""
    composed = [candidate.label for candidate, _ in brief.tried] if brief.focus == "compose" else []
    parents = tuple(dict.fromkeys([brief.start.label, *composed]))
    rejections: list[str] = []
    while len(rejections) < TRIES:
        try:
            proposal = await proposer.propose(brief, rejections)
        except UnusableProposal as error:
            rejections.append(str(error))
            continue
        harness = proposal.applied_to(brief.start.harness.files)
        named = {path: text for path, text in brief.derived.items() if harness.mentions(Path(path).stem)}
        harness = Harness(named | harness.files)
        if (problem := rejection_reason(harness, base, brief.all_results)) is None:
            return Candidate(brief.label, harness, parents, proposal.notes[:2_000])
        rejections.append(problem)
    return Candidate(brief.label, brief.start.harness, parents, error=rejections[-1])


@dataclass(frozen=True)
class ScriptedProposer:
    """A free substitute for a model: it reads the same text, and adds the rules that the app gives for that text."""

    rules_for: Callable[[str, str], list[str]]

    def edit(self, harness: Harness, evidence: str, focus: Focus) -> Proposal:
        rules = [rule for rule in self.rules_for(evidence, focus) if rule not in harness.text]
        text = harness.files[MAIN]
        if not text.splitlines()[-1].startswith("- "):
            text += "\n"
        text += "".join(f"- {rule}\n" for rule in rules)
        return Proposal([File(MAIN, text)], f"Added {len(rules)} of the rules that the evidence calls for.")

    async def propose(self, brief: Brief, rejections: list[str]) -> Proposal:
        return self.edit(brief.start.harness, brief.text(None), brief.focus)

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None:
        added = re.findall(r"(?m)^\+- (.*)", harness_diff(brief.start.harness, chosen.harness))
        return Lesson("These rules were kept by an earlier search", " ".join(added)) if added else None


@dataclass(frozen=True)
class ModelProposer:
    """A proposer that asks a model. The model only returns text, so harness files are all that it can write."""

    ask: Ask
    evidence_size: int
    # For each edit, the guards and procedures of its last try, since an error in one names a line.
    _tried: dict[str, dict[str, str]] = field(default_factory=dict)

    async def propose(self, brief: Brief, rejections: list[str]) -> Proposal:
        tried = self._tried.pop(brief.label, {})
        feedback = f"\n\nYour last try had:\n{shortened(as_files(tried), MAX_GROWTH)}" if tried and rejections else ""
        feedback += sent_back(rejections)
        # A weak model carries on the last trajectory unless it is asked again. And without the edit's name, the k
        # edits of a round would have one prompt, and at a low temperature one reply.
        request = f"\n\n# Your edit, {brief.name}\nWrite the harness again, with better rules."
        system, text = prompts.PROPOSER[brief.focus], brief.text(self.evidence_size) + request + feedback
        question = Question(brief.label, system, text, prompts.PROPOSAL_SCHEMA, sensitive_in(brief.all_results))
        reply = await self.ask(question)
        try:
            proposal = parse_reply(reply, Proposal)
        except ValueError as error:
            why = str(error)[:200]
            raise UnusableProposal(f"the reply was not one JSON object of the form asked for ({why})") from None
        self._tried[brief.label] = {
            file.path: tidy(file.text) for file in proposal.files if file.path.endswith(".toml")
        }
        return proposal

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None:
        text = f"{brief.text(self.evidence_size)}\n\n{brief.name_of(chosen)} was kept."
        sensitive = sensitive_in(brief.all_results)
        reply = await self.ask(Question(brief.label, prompts.REFLECTOR, text, prompts.LESSON_SCHEMA, sensitive))
        try:
            lesson = parse_reply(reply, Lesson)
        except ValueError:
            return None
        return lesson_of(lesson.cue, lesson.lesson)


def sent_back(rejections: list[str]) -> str:
    return "".join(f"\n\nYour try {n} was sent back: {why}." for n, why in enumerate(rejections, 1))


def lesson_of(cue: str, advice: str) -> Lesson:
    return Lesson(*(clip(" ".join(part.split()), 500) for part in (cue, advice)))
