"""A proposer's whole input, as one text of bounded size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from readproof.journal.harness import Harness
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose import evidence
from readproof.orchestrator.search.propose.library import Lesson


class Candidate(Struct, frozen=True):
    """`notes` is the proposer's account of its edit. With an `error` it is its first parent, unchanged."""

    label: str
    harness: Harness
    parents: tuple[str, ...] = ()
    notes: str = ""
    error: str = ""


Focus = Literal["general", "domain", "compose"]
# By the names that Harness² gives its two kinds of edit.
FOCUSES: dict[str, Focus] = {"inv": "general", "dom": "domain"}


@dataclass(frozen=True)
class Brief:
    """`start` is the harness to edit, `trials` show what is to be mended, and `tried` are edits with their probes."""

    label: str
    focus: Focus
    start: Candidate
    trials: Sequence[RolloutResult]
    tried: Sequence[tuple[Candidate, Sequence[RolloutResult]]]
    lessons: Sequence[Lesson]
    readback: bool

    @property
    def all_trials(self) -> list[RolloutResult]:
        return [*self.trials, *(trial for _, trials in self.tried for trial in trials)]

    def text(self, size: int | None) -> str:
        """The harness is given whole, since it is to be edited. `size` limits all the rest."""
        files = "\n".join(f"--- {path}\n{text}" for path, text in self.start.harness.files.items())
        parts = []
        if self.lessons:
            lessons = "\n".join(f"- {lesson.cue}: {lesson.lesson}" for lesson in self.lessons)
            parts.append(_fitted(f"# Lessons from earlier work\n{lessons}", size and size // 8))
        each = size and size // 2 // max(1, len(self.tried))
        parts += [self._edit(number, *tried, each) for number, tried in enumerate(self.tried, 1)]
        room = size and size - sum(len(part) + 2 for part in parts) - 30
        parts.append(f"# What the agent did\n{evidence.trajectories(self.trials, readback=self.readback, size=room)}")
        return "\n\n".join([f"# The harness\n{files}", *parts])

    def _edit(self, number: int, candidate: Candidate, trials: Sequence[RolloutResult], size: int | None) -> str:
        result = f"; right in {sum(trial.right for trial in trials)} of {len(trials)}" if self.readback else ""
        change = evidence.harness_diff(self.start.harness, candidate.harness) or "(no change)\n"
        head = _fitted(f"# Edit {number}{result}\nNotes: {candidate.notes}\n{change}", size and size * 2 // 3)
        rollouts = evidence.trajectories(trials, readback=self.readback, size=size and size - len(head) - 1)
        return _fitted(f"{head}\n{rollouts}", size)


def _fitted(text: str, size: int | None) -> str:
    return text if size is None else evidence.shortened(text, size)
