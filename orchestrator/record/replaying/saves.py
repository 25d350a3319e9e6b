"""Which of a replay's changes may be the record, going by the step that made each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from readproof.common.digests import canonical
from readproof.journal.case import Noise
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.advisor import row_order
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.mistakes import is_bookkeeping
from readproof.orchestrator.audit.side_rules import search_index, side_rules
from readproof.orchestrator.record.replaying.rollouts import Replay
from readproof.orchestrator.record.replaying.steps import TICKED, RecordedStep, login_steps, tidied
from readproof.scorer.judging.values.comparison import same
from readproof.workers.agents.replay import TAKE_TEXT

# A shorter text turns up inside another by chance.
DISTINCT_CHARACTERS = 3


class Place(NamedTuple):
    """Where to find the same change in each replay: among those of its kind, by its `number` in their order."""

    table: str
    op: str
    is_bookkeeping: bool
    number: int


@dataclass(frozen=True)
class Save:
    """A change that may be the record, or part of it. `steps` are the indexes of those that wrote to its row."""

    place: Place
    change: Change
    steps: tuple[int, ...]
    # Whether it looks like a record by itself: it is no entry of a log, and more than a count or a time.
    is_plain: bool
    # Whether only a step that should just look, such as following a link, made it.
    by_looking: bool


def holds(change: Change, text: str, *, inside: bool = False) -> bool:
    """Whether a change stores that text: as a whole value, or with `inside` anywhere in one."""
    values = [(change.new or {}).get(column) for column in change.columns]
    inside = inside and len(text) >= DISTINCT_CHARACTERS
    return bool(text) and any(same(text, value) or (inside and text in str(value)) for value in values)


def by_place(trial: Trial, entered: Sequence[str]) -> dict[Place, Change]:
    groups: defaultdict[tuple[str, str, bool], list[Change]] = defaultdict(list)
    for change in trial.changes:
        if not change.undone and not search_index(change.table, trial):
            only_counts = is_bookkeeping(change, trial) and not any(holds(change, text) for text in entered)
            groups[change.table, change.op, only_counts].append(change)
    return {
        Place(*kind, number): change
        for kind, changes in groups.items()
        for number, change in enumerate(sorted(changes, key=lambda one: row_order(one, trial.table(one.table).key)))
    }


def shape(places: Iterable[Place], main: Save) -> Counter[tuple[str, str, bool]]:
    """How many changes there are of each kind that can be a record's. A delete may take other rows with it."""
    plain = (p for p in places if p[:3] == main.place[:3] or not (p.is_bookkeeping or names.is_log(p.table)))
    return Counter(place[:3] for place in plain)


def entries(steps: Sequence[RecordedStep]) -> list[str]:
    return [one.entered for one in steps[login_steps(steps) :] if one.entered]


def possible_saves(steps: Sequence[RecordedStep], replay: Replay) -> list[Save]:
    """The changes that are left once logging in and browsing are set aside, the likeliest record first."""
    trial, login, entered = replay.trial, login_steps(steps), entries(steps)
    history = _history(replay)
    # What the first page and the login write, every page may write.
    routine = [change for changes in replay.timeline[: login + 1] for change in changes]
    saves = []
    for place, change in by_place(trial, entered).items():
        made = tuple(index for index, _ in history[_row(change, trial)] if index >= login)
        is_plain = not (place.is_bookkeeping or names.is_log(change.table))
        by_looking = all(steps[index].only_looks for index in made)
        alike = [other for other in routine if (other.table, other.op) == (change.table, change.op)]
        is_usual = bool(alike) and change.columns <= {column for other in alike for column in other.columns}
        is_routine = is_usual and not any(holds(change, text) for text in entered)
        if made and not is_routine and (is_plain or not by_looking):
            saves.append(Save(place, change, made, is_plain, by_looking))

    way = "\n".join(f"{one.label} {one.step.within}" for one in steps[login:])

    def rank(save: Save) -> tuple[object, ...]:
        held = [holds(save.change, text) for text in entered]
        only_times = save.place.is_bookkeeping and not any(map(names.is_counter, save.change.columns))
        # With nothing else to go by, a new row in a log only tells of what was done to an older row.
        kind = () if save.is_plain else (only_times, save.change.op == "insert", save.place.is_bookkeeping)
        first_held = [not one for one in held]
        # Of the rows that a delete takes, the record is the one whose name was on the way to it.
        texts = (value for value in (save.change.old or {}).values() if isinstance(value, str))
        is_named = save.place.op == "delete" and any(len(text) >= DISTINCT_CHARACTERS and text in way for text in texts)
        return save.by_looking, not save.is_plain, -sum(held), kind, not is_named, first_held, -len(save.change.columns)

    return sorted(saves, key=rank)


def without_detours(steps: list[RecordedStep], saves: Sequence[Save]) -> list[RecordedStep]:
    """Without what came after the last save, and without a try at saving that the form refused."""
    saving = {index for save in saves for index in save.steps}
    refused = set()
    for index in sorted(saving):
        for earlier in range(index - 1, login_steps(steps) - 1, -1):
            one, following = steps[earlier], steps[earlier + 1]
            if earlier in saving or one.only_looks:
                break
            if one.sends:
                is_same_form = following.entered is not None and _fields(one) <= _fields(following)
                if one.step != steps[index].step or not is_same_form:
                    break
                refused.add(earlier)
    return tidied([one for index, one in enumerate(steps[: max(saving) + 1]) if index not in refused])


def _fields(one: RecordedStep) -> set[tuple[str, str]]:
    return {(c.role, c.name) for c in one.screen.controls if c.role in (*TAKE_TEXT, *TICKED, "radio", "listbox")}


def undone(steps: Sequence[RecordedStep], replay: Replay, saves: Sequence[Save]) -> Iterator[str]:
    """The mistakes that were saved and then put right, in words."""
    trial, login = replay.trial, login_steps(steps)
    final = {(save.change.table, column) for save in saves if save.is_plain for column in save.change.columns}
    for history in _history(replay).values():
        writes = [(i, change) for i, change in history if i >= login and not is_bookkeeping(change, trial)]
        if len(writes) < 2 or not steps[writes[0][0]].sends or not trial.table(writes[0][1].table).key:
            continue
        (start, first), (end, last) = writes[0], writes[-1]
        table, between = (
            first.table,
            f"step {start + 1} ({_name(steps[start])}) and step {end + 1} ({_name(steps[end])})",
        )
        if names.is_log(table) and not any(holds(first, text) for text in entries(steps)):
            continue
        if first.op == "insert" and last.op == "delete":
            # A draft is removed by the step that files the record.
            if not any(c.op == "insert" and not names.is_log(c.table) for c in replay.timeline[end + 1]):
                yield f"a row of {table} was added and removed again, by {between}"
            continue
        for column in sorted(first.columns & last.columns if last.op == "update" else ()):
            old, new = (first.old or {}).get(column), (last.new or {}).get(column)
            if is_bookkeeping(Change(table, {column: (last.old or {}).get(column)}, {column: new}), trial):
                continue
            if first.op == "update" and old == new and (not final or (table, column) in final):
                yield f"{table}.{column} was changed and changed back, by {between}"
            elif _entered_again(steps[login:start], steps[start : end + 1]):
                yield f"{table}.{column} was saved with one value and then with another, by {between}"


def passing_rows(replay: Replay, records: Collection[str]) -> list[Noise]:
    """Rules for the entries that the app makes while a form is open and then removes, such as a lock.

    The solution leaves none, but an agent that stops in the form does.
    """
    histories = (history for history in _history(replay).values() if history[-1][1].op == "delete")
    added = [history[0][1] for history in histories if history[0][1].op == "insert"]
    notes = [(replay.trial, one) for one in added if names.is_log(one.table) and one.table not in records]
    return list(side_rules(notes, {}, ()))


def _entered_again(before: Sequence[RecordedStep], after: Sequence[RecordedStep]) -> bool:
    earlier = {one.field: one.entered for one in before if one.entered is not None}
    return any(one.entered is not None and earlier.get(one.field, one.entered) != one.entered for one in after)


def _name(one: RecordedStep) -> str:
    return repr(one.label or one.step.press or "a move")


def _history(replay: Replay) -> defaultdict[bytes, list[tuple[int, Change]]]:
    """Each row's changes, with the index of the step that made each. That is -1 before the first."""
    history: defaultdict[bytes, list[tuple[int, Change]]] = defaultdict(list)
    for index, changes in enumerate(replay.timeline, -1):
        for change in changes:
            history[_row(change, replay.trial)].append((index, change))
    return history


def _row(change: Change, trial: Trial) -> bytes:
    return canonical([change.table, [change.states[0].get(column) for column in trial.table(change.table).key]])
