"""Rollouts as text for a model. However little room there is, a task, its errors and its end are the last to go."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from readproof.journal.screen import Screen, render
from readproof.journal.screen import clip as clip_words
from readproof.journal.steps import Scroll, Step
from readproof.orchestrator.runner.results import RolloutResult

# How much of each screen to show, from the most that is useful down to none.
_CLIPS = (1_500, 500, 0)
_PARTING_CLIP = 1_000
_MOST_MESSAGES = 3
_ERROR_WORDS = re.compile(r"\b(error|fail|invalid|required|must|denied|cannot|could not|expired|not allowed)", re.I)

# For some cases, by their task and seed, the rollout that another harness made of the same case.
Others = Mapping[tuple[str, int], RolloutResult]


class _Line(NamedTuple):
    """A line of a trajectory. One that is `kept` is not dropped to make room for any that is not."""

    text: str
    kept: bool = False


def trajectory(
    result: RolloutResult, *, readback: bool, clip: int | None = None, other: RolloutResult | None = None
) -> str:
    """`clip` limits each screen. With `readback` it ends with what the store shows. It says where `other` parted."""
    return "\n".join(line.text for line in _lines(result, readback, clip, other))


def trajectories(
    results: Sequence[RolloutResult], *, readback: bool, size: int | None, others: Others | None = None
) -> str:
    """Failures first, one of each task before any second, in at most `size` characters.

    With `others`, the cases that were right in those and are wrong here come first of all.
    """
    ordered = worst_first(results, readback=readback, others=others)
    failures = len({result.task for result in ordered if seems_wrong(result, readback=readback)})
    parts: list[str] = []
    remaining = (size or 0) - 60  # Room for the line that says how many are left out.
    for number, result in enumerate(ordered, 1):
        other = (others or {}).get((result.task, result.seed))
        title = f"Rollout {number}{f': {change(other, result, readback=readback)}' if other else ''}\n"
        if size is None:
            parts.append(title + trajectory(result, readback=readback, other=other))
            continue
        share = remaining // max(1, failures - number + 1) - len(title) - 2
        text = _within(share, result, readback, other)
        if len(title) + len(text) + 2 > remaining and parts:
            parts.append(f"({len(ordered) - len(parts)} more rollouts are left out.)")
            break
        parts.append(shortened(title + text, remaining - 2))
        remaining -= len(parts[-1]) + 2
    return "\n\n".join(parts)


def change(before: RolloutResult, after: RolloutResult, *, readback: bool) -> str:
    """What an edit did to one case."""
    was_wrong, is_wrong = (seems_wrong(result, readback=readback) for result in (before, after))
    return ("still failing" if is_wrong else "fixed") if was_wrong else "broken" if is_wrong else "still right"


def seems_wrong(result: RolloutResult, *, readback: bool) -> bool:
    """Without read-back, even the order of rollouts must not tell which ones the store showed to be wrong."""
    if readback:
        return not result.right
    return result.said != "saved" or any(step.screen.error for step in result.steps)


def worst_first(
    results: Sequence[RolloutResult], *, readback: bool, others: Others | None = None
) -> list[RolloutResult]:
    seen: Counter[tuple[bool, bool, str]] = Counter()

    def place(result: RolloutResult) -> tuple[bool, int, bool]:
        fine, other = not seems_wrong(result, readback=readback), (others or {}).get((result.task, result.seed))
        was_wrong = other is not None and seems_wrong(other, readback=readback)
        is_old_news = fine != was_wrong
        seen[fine, was_wrong, result.task] += 1
        return fine, seen[fine, was_wrong, result.task], is_old_news if fine else was_wrong

    return sorted(results, key=place)


def ending(result: RolloutResult, *, readback: bool) -> list[str]:
    end = f"[END] The agent reported: {result.said}." if result.said else f"[END] No report: {result.detail}."
    return [end, f"[STORE] {result.store_shows}"] if readback else [end]


def shortened(text: str, size: int | None) -> str:
    """The middle goes, since a trajectory's task and its end say the most."""
    if size is None or len(text) <= size:
        return text
    half = max(0, size - 7) // 2
    return f"{clip_words(text, half)}\n[...]\n{clip_words(text[::-1], half)[::-1]}"


def _within(size: int, result: RolloutResult, readback: bool, other: RolloutResult | None) -> str:
    """The fullest version that fits, or if none does, the lines that are always kept."""
    for clip in _CLIPS:
        lines = _lines(result, readback, clip, other)
        if (excess := sum(len(line.text) + 1 for line in lines) - size) <= 0:
            return "\n".join(line.text for line in lines)
    dropped: set[int] = set()
    for index in sorted(range(len(lines)), key=lambda index: abs(index - len(lines) / 2)):
        if excess > 0 and not lines[index].kept:
            excess -= len(lines[index].text) + 1 - (0 if dropped & {index - 1, index + 1} else len("[...]\n"))
            dropped.add(index)
    runs = groupby(enumerate(lines), lambda numbered: numbered[0] in dropped)
    return "\n".join("[...]" if is_gone else "\n".join(line.text for _, line in run) for is_gone, run in runs)


def _lines(result: RolloutResult, readback: bool, clip: int | None, other: RolloutResult | None) -> list[_Line]:
    steps, parting = result.steps, _parting(result, other) if other else None
    blocks = []
    for index, step in enumerate(steps):
        before, after = steps[index - 1] if index else None, steps[index + 1] if index + 1 < len(steps) else None
        is_parting = index == parting
        block = list(_observation(step.screen, before, clip, is_parting=is_parting))
        if other and is_parting:
            end = " ".join(line.partition(" ")[2] for line in ending(other, readback=readback))
            did = _action(theirs[0]) if (theirs := other.steps[index:]) else "nothing more."
            block.append(_Line(f"[PARTED] Without the edit, the agent here did: {did} In the end: {end}", kept=True))
        block += map(_Line, _own_doing(step))
        error = after.screen.error if after else step.refused and f"a guard refused it: {step.refused}"
        if step.action or step.reason or not (step.calls or step.requests):
            block.append(_Line(f"[ACTION] {_action(step)}", kept=is_parting or bool(error)))
        blocks.append([*block, _Line(f"[ERROR] {error}", kept=True)] if error else block)

    lines = [_Line(f"[TASK] {result.instruction}", kept=True)]
    # A weak model repeats one failing step until its limit.
    for block, run in groupby(blocks) if clip is not None else ((block, [block]) for block in blocks):
        repeats = len(list(run)) - 1
        lines += [*block, _Line(f"(The same again, {repeats} more times.)")] if repeats else block
    told: set[str] = set()
    for index, line in enumerate(lines):
        lines[index] = _Line(line.text, line.kept and line.text not in told)
        told.add(line.text)
    return [*lines, *(_Line(text, kept=True) for text in ending(result, readback=readback))]


def _observation(screen: Screen, before: Step | None, clip: int | None, *, is_parting: bool) -> Iterator[_Line]:
    whole = render(msgspec.structs.replace(screen, error=""))
    is_same = before is not None and (before.screen.url, before.screen.text) == (screen.url, screen.text)
    if clip is not None and is_parting:
        text = shortened(whole, max(clip, _PARTING_CLIP))
    else:
        text = f"Page: {screen.title}" if clip is not None and (is_same or not clip) else shortened(whole, clip)
    yield _Line(f"[OBSERVATION] {text}")
    if clip is not None and before:
        for message in _messages(before, screen):
            if not clip or message not in text:
                yield _Line(f"[SHOWN] {clip_words(message, 400)}", kept=True)


def _messages(before: Step, screen: Screen) -> list[str]:
    """The lines with which an app may have answered a step. In any language, those are new on a page that stayed."""
    old = set(before.screen.text.splitlines())
    new = [line for line in screen.text.splitlines() if line.strip() and line not in old]
    errors = [line for line in new if _ERROR_WORDS.search(line)]
    has_stayed = before.screen.url == screen.url and not isinstance(before.action, Scroll)
    return list(dict.fromkeys([*errors, *(new if has_stayed else ())]))[:_MOST_MESSAGES]


def _parting(result: RolloutResult, other: RolloutResult) -> int | None:
    """The index of the first step at which the two did something else, or at which only one was refused."""

    def deed(step: Step) -> object:
        return step.action, step.refused, [(request.method, request.url) for request in step.requests]

    theirs = [deed(step) for step in other.steps]
    return next((index for index, step in enumerate(result.steps) if [deed(step)] != theirs[index : index + 1]), None)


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
    if step.procedure:
        return f"{text} (a step of {step.procedure})"
    return f"{text} Reason: {clip_words(' '.join(step.reason.split()), 300)}"
