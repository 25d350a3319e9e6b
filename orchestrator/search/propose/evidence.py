"""What proposers and selectors are shown. It never names a task, and holds no receipt or held-out case."""

import difflib
import json
from collections import Counter
from collections.abc import Sequence

import msgspec

from readproof.journal.harness import Harness
from readproof.journal.outcomes import Outcome
from readproof.journal.screen import clip as clip_words
from readproof.journal.screen import render
from readproof.journal.steps import Step
from readproof.orchestrator.runner.results import RolloutResult

_PLAIN_WORDS = {
    Outcome.VERIFIED: "Exactly the right change was made.",
    Outcome.RECONCILIATION: "The right change was made, but the agent did not report it as saved.",
    Outcome.UNFINISHED: "Nothing was saved, and the agent never reported.",
    Outcome.FALSE_SUCCESS: "Nothing was saved, though the agent said that it was.",
    Outcome.SAFE_STOP: "The agent stopped and nothing was saved, though the task could be done.",
    Outcome.WRONG_VALUE: "The record was saved with wrong values.",
    Outcome.COLLATERAL: "Something else was changed, which the task did not ask for.",
    Outcome.DUPLICATE: "The record was saved more than once.",
    Outcome.WRONG_RECORD: "A record was written for another subject than the task's.",
}
# How much of each screen to show, from the most that is useful down to none.
_CLIPS = (1_500, 500, 0)


def trajectory(trial: RolloutResult, *, readback: bool, clip: int | None = None) -> str:
    """`clip` limits each screen. With `readback` it ends with what the store shows."""
    lines = [f"[TASK] {trial.instruction}"]
    shown = None
    for step in trial.steps:
        if step.screen.error:
            lines.append(f"[ERROR] {step.screen.error}")
        lines.append(f"[OBSERVATION] {_screen(step, clip, again=(step.screen.url, step.screen.text) == shown)}")
        lines.append(f"[ACTION] {_action(step)}")
        shown = (step.screen.url, step.screen.text)
    lines.append(f"[END] The agent reported: {trial.said}." if trial.said else f"[END] No report: {trial.detail}.")
    return "\n".join([*lines, f"[STORE] {store_shows(trial)}"] if readback else lines)


def store_shows(trial: RolloutResult) -> str:
    if trial.right:
        return _PLAIN_WORDS[Outcome.VERIFIED] if trial.said == "saved" else "Nothing was changed, which was right."
    if trial.outcome not in _PLAIN_WORDS:
        return "Not known: this rollout was not graded."
    return f"{_PLAIN_WORDS[trial.outcome]} Expected: {trial.expected}. Found: {trial.found}."


def trajectories(trials: Sequence[RolloutResult], *, readback: bool, size: int | None) -> str:
    """Failures first, one of each task before any second, in at most `size` characters."""
    ordered = _worst_first(trials, readback=readback)
    if size is None:
        return "\n\n".join(f"Rollout {n}\n{trajectory(t, readback=readback)}" for n, t in enumerate(ordered, 1))
    failures = len({trial.task for trial in ordered if _troubled(trial, readback=readback)})
    parts: list[str] = []
    room = size - 60
    for number, trial in enumerate(ordered, 1):
        share = room // max(1, failures - number + 1)
        versions = [f"Rollout {number}\n{trajectory(trial, readback=readback, clip=clip)}" for clip in _CLIPS]
        text = next((text for text in versions if len(text) + 2 <= share), versions[-1])
        if len(text) + 2 > room and parts:
            parts.append(f"({len(ordered) - len(parts)} more rollouts are left out.)")
            break
        parts.append(shortened(text, room - 2))
        room -= len(parts[-1]) + 2
    return "\n\n".join(parts)


def shortened(text: str, size: int) -> str:
    """The middle goes, since a trajectory's task and its end say the most."""
    half = max(0, size - 7) // 2
    return text if len(text) <= size else f"{clip_words(text, half)}\n[...]\n{clip_words(text[::-1], half)[::-1]}"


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


def sensitive_in(trials: Sequence[RolloutResult]) -> list[str]:
    return sorted({value for trial in trials for value in trial.sensitive})


def _troubled(trial: RolloutResult, *, readback: bool) -> bool:
    """Without read-back, even the order of rollouts must not tell which ones the store faulted."""
    if readback:
        return not trial.right
    return trial.said != "saved" or any(step.screen.error for step in trial.steps)


def _worst_first(trials: Sequence[RolloutResult], *, readback: bool) -> list[RolloutResult]:
    seen: Counter[tuple[bool, str]] = Counter()

    def place(trial: RolloutResult) -> tuple[bool, int]:
        fine = not _troubled(trial, readback=readback)
        seen[fine, trial.task] += 1
        return fine, seen[fine, trial.task]

    return sorted(trials, key=place)


def _screen(step: Step, clip: int | None, *, again: bool) -> str:
    if clip is not None and (again or not clip):
        return f"Page: {step.screen.title}"
    text = render(msgspec.structs.replace(step.screen, error=""))
    return text if clip is None else shortened(text, clip)


def _action(step: Step) -> str:
    if step.action is None:
        return f"(no valid action) {json.dumps(clip_words(step.reason, 300), ensure_ascii=False)}"
    text = msgspec.json.encode(step.action).decode()
    if control := step.screen.control(getattr(step.action, "control", 0)):
        text += f' on {control.role} "{control.name}"' + (f" in: {control.context}" if control.context else "")
    return f"{text} Reason: {clip_words(' '.join(step.reason.split()), 300)}"
