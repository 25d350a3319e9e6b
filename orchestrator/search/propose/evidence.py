"""Candidates, and the evidence for proposers and selectors, which holds no task's name, receipt or held-out case."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec

from readproof.journal.harness import Harness
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.derive import derived_procedures
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.trajectories import Others, change, shortened, trajectories

DERIVED = "Each repeats a rollout that went well. To add one as it is, write its name in AGENTS.md."

Focus = Literal["general", "domain", "compose"]
# The two kinds of edit, by their labels in Harness². `prompts.MISSIONS` says what each focus asks for.
FOCUSES: dict[str, Focus] = {"inv": "general", "dom": "domain"}


class Candidate(msgspec.Struct, frozen=True):
    """A harness that a search tries, with the labels of the candidates that it was made from."""

    label: str
    harness: Harness
    parents: tuple[str, ...] = ()
    notes: str = ""  # The proposer's account of its edit.
    error: str = ""  # Why the last try at the edit was rejected, if all were. The harness is then its parent's.


@dataclass(frozen=True)
class Brief:
    """All that a proposer is given for one edit."""

    label: str
    focus: Focus
    start: Candidate  # The candidate to edit.
    results: Sequence[RolloutResult]  # The rollouts that show what is to be fixed.
    tried: Sequence[tuple[Candidate, Sequence[RolloutResult]]]  # Other edits, with their probes.
    lessons: Sequence[Lesson]
    readback: bool  # Whether it may be told what the store showed.

    @property
    def all_results(self) -> list[RolloutResult]:
        return [*self.results, *(result for _, results in self.tried for result in results)]

    @property
    def name(self) -> str:
        """The edit's own part of its label. The rest can name a task."""
        return self.label.rpartition("-")[2]

    @property
    def by_case(self) -> Others:
        return {(result.task, result.seed): result for result in self.results}

    @cached_property
    def derived(self) -> dict[str, str]:
        """Procedures that are on offer, by their paths."""
        return derived_procedures(self.all_results, self.start.harness, readback=self.readback)

    def name_of(self, chosen: Candidate) -> str:
        """What the evidence calls a candidate."""
        edits = {tried.harness.digest: f"Edit {n}" for n, (tried, _) in enumerate(self.tried, 1)}
        return (edits | {self.start.harness.digest: "No edit"}).get(chosen.harness.digest, "No edit")

    def text(self, size: int | None) -> str:
        """The harness is given whole, since it is to be edited. `size` limits all the rest."""
        parts = self.about_edits(size)
        if self.derived:
            offered = f"# Procedures on offer\n{DERIVED}\n{as_files(self.derived)}"
            parts += [offered] if size is None or len(offered) <= size // 4 else []
        remaining = size and size - sum(len(part) + 2 for part in parts) - 30  # Room for the heading below.
        parts.append(f"# What the agent did\n{trajectories(self.results, readback=self.readback, size=remaining)}")
        return "\n\n".join([f"# The harness\n{as_files(self.start.harness.files)}", *parts])

    def about_edits(self, size: int | None) -> list[str]:
        """The lessons, and each edit that was tried. They take at most five eighths of `size`."""
        parts = []
        if self.lessons:
            lessons = "\n".join(f"- {lesson.cue}: {lesson.lesson}" for lesson in self.lessons)
            parts.append(shortened(f"# Lessons from earlier work\n{lessons}", size and size // 8))
        each = size and size // 2 // max(1, len(self.tried))
        return parts + [self._edit(number, *tried, each) for number, tried in enumerate(self.tried, 1)]

    def _edit(self, number: int, candidate: Candidate, results: Sequence[RolloutResult], size: int | None) -> str:
        score = f"; right in {sum(result.right for result in results)} of {len(results)}" if self.readback else ""
        title = f"# Edit {number}{score}\n{self._paired(results)}"
        diff = harness_diff(self.start.harness, candidate.harness) or "(no change)\n"
        head = title + shortened(f"Notes: {candidate.notes}\n{diff}", size and max(0, size // 2 - len(title)))
        room = size and size - len(head) - 1
        return shortened(
            f"{head}\n{trajectories(results, readback=self.readback, size=room, others=self.by_case)}", size
        )

    def _paired(self, results: Sequence[RolloutResult]) -> str:
        before = self.by_case
        pairs = (
            (before[result.task, result.seed], result) for result in results if (result.task, result.seed) in before
        )
        if not (counts := Counter(change(*pair, readback=self.readback) for pair in pairs)):
            return ""
        listed = ", ".join(f"{counts[kind]} {kind}" for kind in ("fixed", "broken", "still failing", "still right"))
        return f"Of the same cases{'' if self.readback else ', as far as the screens show'}: {listed}.\n"


def as_files(files: Mapping[str, str]) -> str:
    return "\n".join(f"--- {path}\n{text}" for path, text in files.items())


def harness_diff(old: Harness, new: Harness) -> str:
    return "".join(
        line
        for name in sorted(old.files.keys() | new.files.keys())
        for line in difflib.unified_diff(
            old.files.get(name, "").splitlines(keepends=True),
            new.files.get(name, "").splitlines(keepends=True),
            f"a/{name}" if name in old.files else "/dev/null",
            f"b/{name}" if name in new.files else "/dev/null",
        )
    )


def sensitive_in(results: Sequence[RolloutResult]) -> list[str]:
    return sorted({value for result in results for value in result.sensitive})
