"""Candidates, and the evidence for proposers and selectors, which holds no task's name, receipt or held-out case."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from readproof.journal.harness import Harness
from readproof.journal.screen import clip as clip_words
from readproof.journal.screen import render
from readproof.journal.steps import Step
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.library import Lesson

# How much of each screen to show, from the most that is useful down to none.
_CLIPS = (1_500, 500, 0)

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

    def text(self, size: int | None) -> str:
        """The harness is given whole, since it is to be edited. `size` limits all the rest."""
        files = "\n".join(f"--- {path}\n{text}" for path, text in self.start.harness.files.items())
        parts = []
        if self.lessons:
            lessons = "\n".join(f"- {lesson.cue}: {lesson.lesson}" for lesson in self.lessons)
            parts.append(shortened(f"# Lessons from earlier work\n{lessons}", size and size // 8))
        each = size and size // 2 // max(1, len(self.tried))
        parts += [self._edit(number, *tried, each) for number, tried in enumerate(self.tried, 1)]
        remaining = size and size - sum(len(part) + 2 for part in parts) - 30  # Room for the heading below.
        parts.append(f"# What the agent did\n{trajectories(self.results, readback=self.readback, size=remaining)}")
        return "\n\n".join([f"# The harness\n{files}", *parts])

    def _edit(self, number: int, candidate: Candidate, results: Sequence[RolloutResult], size: int | None) -> str:
        score = f"; right in {sum(result.right for result in results)} of {len(results)}" if self.readback else ""
        change = harness_diff(self.start.harness, candidate.harness) or "(no change)\n"
        head = shortened(f"# Edit {number}{score}\nNotes: {candidate.notes}\n{change}", size and size * 2 // 3)
        rollouts = trajectories(results, readback=self.readback, size=size and size - len(head) - 1)
        return shortened(f"{head}\n{rollouts}", size)


def trajectory(result: RolloutResult, *, readback: bool, clip: int | None = None) -> str:
    """`clip` limits each screen. With `readback` it ends with what the store shows."""
    lines = [f"[TASK] {result.instruction}"]
    shown = None
    for step in result.steps:
        if step.screen.error:
            lines.append(f"[ERROR] {step.screen.error}")
        lines.append(f"[OBSERVATION] {_screen(step, clip, again=(step.screen.url, step.screen.text) == shown)}")
        lines += _own_doing(step)
        if step.action or step.reason or not (step.calls or step.requests):
            lines.append(f"[ACTION] {_action(step)}")
        shown = (step.screen.url, step.screen.text)
    lines.append(f"[END] The agent reported: {result.said}." if result.said else f"[END] No report: {result.detail}.")
    return "\n".join([*lines, f"[STORE] {result.store_shows}"] if readback else lines)


def trajectories(results: Sequence[RolloutResult], *, readback: bool, size: int | None) -> str:
    """Failures first, one of each task before any second, in at most `size` characters."""
    ordered = _worst_first(results, readback=readback)
    if size is None:
        return "\n\n".join(f"Rollout {n}\n{trajectory(r, readback=readback)}" for n, r in enumerate(ordered, 1))
    failures = len({result.task for result in ordered if _seems_wrong(result, readback=readback)})
    parts: list[str] = []
    remaining = size - 60  # Room for the line that says how many are left out.
    for number, result in enumerate(ordered, 1):
        share = remaining // max(1, failures - number + 1)
        versions = [f"Rollout {number}\n{trajectory(result, readback=readback, clip=clip)}" for clip in _CLIPS]
        text = next((text for text in versions if len(text) + 2 <= share), versions[-1])
        if len(text) + 2 > remaining and parts:
            parts.append(f"({len(ordered) - len(parts)} more rollouts are left out.)")
            break
        parts.append(shortened(text, remaining - 2))
        remaining -= len(parts[-1]) + 2
    return "\n\n".join(parts)


def shortened(text: str, size: int | None) -> str:
    """The middle goes, since a trajectory's task and its end say the most."""
    if size is None or len(text) <= size:
        return text
    half = max(0, size - 7) // 2
    return f"{clip_words(text, half)}\n[...]\n{clip_words(text[::-1], half)[::-1]}"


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


def _seems_wrong(result: RolloutResult, *, readback: bool) -> bool:
    """Without read-back, even the order of rollouts must not tell which ones the store showed to be wrong."""
    if readback:
        return not result.right
    return result.said != "saved" or any(step.screen.error for step in result.steps)


def _worst_first(results: Sequence[RolloutResult], *, readback: bool) -> list[RolloutResult]:
    seen: Counter[tuple[bool, str]] = Counter()

    def place(result: RolloutResult) -> tuple[bool, int]:
        fine = not _seems_wrong(result, readback=readback)
        seen[fine, result.task] += 1
        return fine, seen[fine, result.task]

    return sorted(results, key=place)


def _screen(step: Step, clip: int | None, *, again: bool) -> str:
    if clip is not None and (again or not clip):
        return f"Page: {step.screen.title}"
    return shortened(render(msgspec.structs.replace(step.screen, error="")), clip)


def _own_doing(step: Step) -> Iterator[str]:
    """What a program's model said, and what the program then sent to the app."""
    for call in step.calls:
        said = [call.error, call.reply, *(f"{tool.name}({tool.arguments})" for tool in call.tool_calls)]
        yield f"[MODEL] {shortened(' '.join(' '.join(said).split()), 600)}".replace("\n", " ")
    yield from (f"[ACTION] {clip_words(request.in_full(), 600)}" for request in step.requests)


def _action(step: Step) -> str:
    if step.action is None:
        return f"(no valid action) {json.dumps(clip_words(step.reason, 300), ensure_ascii=False)}"
    text = msgspec.json.encode(step.action).decode()
    if control := step.screen.control(getattr(step.action, "control", 0)):
        text += f' on {control.role} "{control.name}"' + (f" in: {control.context}" if control.context else "")
    return f"{text} Reason: {clip_words(' '.join(step.reason.split()), 300)}"
