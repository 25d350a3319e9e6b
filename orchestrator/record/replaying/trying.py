"""Replaying a recording with other values, to learn what each of them does to the store."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import count, islice

from readproof.common.concurrency import gather
from readproof.common.digests import canonical
from readproof.common.secrets import spellings
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.analysis.columns import is_clock
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.record.replaying.cascades import Cascade
from readproof.orchestrator.record.replaying.choices import ROWS, Choice, as_script
from readproof.orchestrator.record.replaying.rollouts import Rollouts
from readproof.orchestrator.record.replaying.saves import DISTINCT_CHARACTERS, Place, Save, by_place, holds, shape
from readproof.orchestrator.record.replaying.steps import RecordedStep
from readproof.orchestrator.record.replaying.subjects import Subject
from readproof.scorer.judging.values.clock import moment
from readproof.scorer.judging.values.comparison import same

_ROUNDS = 2


@dataclass(frozen=True)
class Run:
    """A replay that saved what the recording did, with its changes by their places."""

    trial: Trial
    changes: dict[Place, Change]

    def value(self, place: Place, column: str) -> object:
        return self.changes[place].states[-1].get(column) if place in self.changes else None


class Trier:
    """The replays of one recording. `base` has the recorded values, and `tried` a replay with another for each choice.

    `varying` are the columns that differ between replays of the same values.
    """

    base: Run

    def __init__(
        self,
        rollouts: Rollouts,
        steps: Sequence[RecordedStep],
        saves: Sequence[Save],
        subjects: Sequence[Subject],
        secrets: Collection[str],
        first: Run,
    ) -> None:
        self._rollouts = rollouts
        self._steps = steps
        self._subjects = subjects
        self._secrets = secrets
        self._main = saves[0]
        self._first = first
        self.cascade = Cascade(saves, first.trial.before)
        # The kinds of change that only browsing made, whose number can depend on the pages that were seen.
        saved = {save.place[:3] for save in saves if not save.by_looking}
        self._browsing = {place[:3] for place in first.changes} - saved
        self._ticked: tuple[bool, ...] | None = None
        self.failure = ""
        self.tried: dict[str, Run] = {}
        self.varying: set[tuple[Place, str]] = set()

    async def repeat(self, choices: Sequence[Choice]) -> bool:
        """Replay the recorded values. False if that does not save what the first replay did."""
        if (base := await self._run(choices, {})) is None:
            return False
        self.base = base
        self.varying = set(self.differences(self._first))
        return True

    def differences(self, run: Run) -> list[tuple[Place, str]]:
        places = self.base.changes.keys() & run.changes.keys()
        columns = ((place, column) for place in sorted(places) for column in self.base.changes[place].states[-1])
        return [one for one in columns if one not in self.varying and not self._agree(run, *one)]

    def _agree(self, run: Run, place: Place, column: str) -> bool:
        return canonical(run.value(place, column)) == canonical(self.base.value(place, column))

    def effects(self, choice: Choice) -> list[tuple[Place, str]]:
        """The columns that follow a choice. Two replays are some seconds apart, which a time shows too."""
        has_digits = any(map(str.isdigit, str(choice.recorded[choice.name]))) and choice.kind != "picked"
        if (run := self.tried.get(choice.name)) is None:
            return []
        base, other = self.base, str(run.trial.parameters[choice.name])
        found = [one for one in self.differences(run) if has_digits or not _is_just_later(base, run, *one)]
        # Rich text can differ each time, as by the keys of its blocks, and still hold what was typed.
        varying = sorted(self.varying) if choice.kind == "typed" and len(other) > DISTINCT_CHARACTERS else []
        return found + [one for one in varying if _shows(run.value(*one), other) > _shows(base.value(*one), other)]

    async def vary(self, choices: Sequence[Choice]) -> None:
        """One choice at a time, so that what then differs is that choice's doing."""

        async def one(choice: Choice) -> None:
            for way in choice.ways:
                if run := await self._run(choices, way[0]):
                    choice.others, self.tried[choice.name] = way, run
                    return

        await gather(partial(one, choice) for choice in choices)

    async def fill_rows(self, choices: Sequence[Choice]) -> list[Run]:
        """Only a row that was seen to work is kept. A second round makes do with the values of those that did."""
        runs, seen = [self.base], {canonical(_recorded(choices))}
        values = [[choice.recorded, *choice.others] for choice in choices]
        for _ in range(_ROUNDS):
            rows: dict[bytes, Parameters] = {}
            for row in _combinations(values):
                if len(runs) + len(rows) < ROWS and (key := canonical(row)) not in seen:
                    rows[key] = row
            seen |= rows.keys()
            runs += filter(None, await gather(partial(self._run, choices, row) for row in rows.values()))
            worked = [run.trial.parameters.items() for run in (*runs, *self.tried.values())]
            values = [[one for one in each if any(one.items() <= row for row in worked)] for each in values]
        return runs

    async def _run(self, choices: Sequence[Choice], changed: Parameters) -> Run | None:
        row = _recorded(choices) | changed
        replay = await self._rollouts.replay(as_script(self._steps, choices, self._secrets), row)
        stepwise = {index: str(row[c.name]) for c in choices if c.kind != "picked" for index in c.steps}
        entered = [stepwise.get(index, one.entered or "") for index, one in enumerate(self._steps)]
        run = Run(replay.trial, by_place(replay.trial, entered))
        self.failure = replay.failure
        is_right = self._shape(run) == self._shape(self._first) and all(_wrote_to(s, run) for s in self._subjects)
        is_right = is_right and all(self._keeps_in_place(choice, run) for choice in choices if choice.kind == "typed")
        # A click that ticks a box for one record unticks it for another.
        self._ticked = replay.ticked if self._ticked is None else self._ticked
        return run if is_right and replay.ticked == self._ticked and not replay.failure else None

    def _keeps_in_place(self, choice: Choice, run: Run) -> bool:
        """Another option can add rows to a history. The text is then in a row that the task would not check."""
        recorded, text = str(choice.recorded[choice.name]), str(run.trial.parameters[choice.name])
        places = [place for place, change in self._first.changes.items() if holds(change, recorded)]
        elsewhere = {place for place, change in run.changes.items() if holds(change, text)}
        return len(recorded) <= DISTINCT_CHARACTERS or not (places and elsewhere) or not elsewhere.isdisjoint(places)

    def _shape(self, run: Run) -> object:
        own = run.changes.keys() - self.cascade.dependants(run.changes).keys()
        return shape((place for place in own if place[:3] not in self._browsing), self._main)


def _is_just_later(base: Run, run: Run, place: Place, column: str) -> bool:
    early, late = (moment(one.value(place, column)) for one in (base, run))
    is_far = early and late and abs(late.replace(tzinfo=None) - early.replace(tzinfo=None)) > timedelta(hours=12)
    return is_clock(column, base.value(place, column), base.trial) and not is_far


def _shows(value: object, text: str) -> bool:
    """As it is, or as markup or JSON would spell it."""
    return any(spelling in str(value) for line in text.splitlines()[-1:] for spelling in spellings(line))


def _recorded(choices: Sequence[Choice]) -> Parameters:
    return {name: value for choice in choices for name, value in choice.recorded.items()}


def _combinations(values: list[list[Parameters]]) -> Iterable[Parameters]:
    """Every choice moves on with each row, so that a few rows use all of its values. Then they get out of step."""
    longest = max(map(len, values), default=1)
    for number in islice(count(), 4 * ROWS):
        shift = number // longest
        parts = (each[(number + shift * place) % len(each)] for place, each in enumerate(values))
        yield {name: value for part in parts for name, value in part.items()}


def _wrote_to(subject: Subject, run: Run) -> bool:
    """Whether the words of a row found the record that the row has the key of."""
    keys = [run.trial.parameters[name] for name in subject.keys if name in run.trial.parameters]
    changes = [c for c in run.changes.values() if not subject.save or c.table == subject.table]
    if subject.save:
        key = run.trial.table(subject.table).key
        return not keys or any(all(any(same(k, (c.old or {}).get(n)) for n in key) for k in keys) for c in changes)
    return all(any(same(key, value) for change in changes for value in change.states[-1].values()) for key in keys)
