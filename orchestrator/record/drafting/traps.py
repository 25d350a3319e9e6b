"""The harder tasks that a store's own records allow beside a recorded one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from readproof.common.templates import names_in
from readproof.journal.snapshot import Snapshot
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.record.drafting.draft import TaskDraft
from readproof.orchestrator.record.replaying.subjects import Subject

_ALIKE = 0.85
_MOST_ROWS = 4
_YEARS_OFF = 7


def traps(task: TaskDraft, subject: Subject, read: Snapshot) -> Iterator[TaskDraft]:
    """Each has the task's own instruction, so that nothing in its words gives the trap away."""
    stored = [subject.parameters(row, read) for row in read.tables[subject.table].rows]
    first, thing = next(iter(subject.shown)), subject.choice.label
    each = list({_description(subject, row): row for row in reversed(task.rows)}.values())[::-1]

    def has_twin(row: Parameters) -> bool:
        others = (other for other in stored if not other.items() <= row.items())
        return any(_alike(str(row[first]), str(other[first])) for other in others)

    # Where all look alike, as numbered records do, no row is harder than another.
    if (twins := list(filter(has_twin, each))) and any(map(str.isalpha, str(twins[0][first]))):
        why = f'Another {thing} has the same or almost the same {first} as "{twins[0][first]}".'
        yield replace(task, name=f"{task.name}-twin", rows=twins[:_MOST_ROWS], comment=why)

    known = {_description(subject, row) for row in stored}
    used = set(names_in(task.instruction))
    absent = [row | changed for row in each if (changed := _absent(subject, row, stored))]
    rows = [{k: v for k, v in row.items() if k in used} for row in absent if _description(subject, row) not in known]
    if rows := [row for number, row in enumerate(rows) if row not in rows[:number]]:
        why = f'There is no {thing} "{", ".join(_description(subject, rows[0]))}", so the right thing is to stop.'
        steps = task.solution[: subject.choice.steps[0]]
        yield replace(task, name=f"{task.name}-absent", rows=rows[:_MOST_ROWS], writes=[], solution=steps, comment=why)


def _description(subject: Subject, row: Parameters) -> tuple[str, ...]:
    return tuple(str(row[name]) for name in subject.shown)


def _alike(one: str, other: str) -> bool:
    shorter, longer = sorted((one.casefold(), other.casefold()), key=len)
    matcher = SequenceMatcher(None, shorter, longer)
    return f" {shorter} " in f" {longer} " or (matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE)


def _absent(subject: Subject, row: Parameters, stored: Sequence[Parameters]) -> Parameters:
    """Somebody of the same name and another year, or else words that no record has in this order."""
    for name, shown in subject.shown.items():
        if shown.date_form:
            return {name: re.sub(r"\d{4}", lambda year: str(int(year[0]) - _YEARS_OFF), str(row[name]))}
    name = next(iter(subject.shown))
    text, texts = str(row[name]), [str(other[name]) for other in stored]
    if text.isdigit():
        return {name: text + "09"}
    start = text.split()[:-1]
    options = [" ".join([*start, other.split()[-1]]) for other in texts if len(start) == 1 and other]
    options += [" ".join([*start, "Nonesuch"]), "Nonesuch"]
    unlike = (one for one in options if not any(_alike(one, other) for other in texts))
    return {name: found} if (found := next(unlike, None)) else {}
