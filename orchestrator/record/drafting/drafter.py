"""From a recording to the draft of a task, by replaying it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from readproof.journal.case import Noise
from readproof.journal.snapshot import Snapshot
from readproof.orchestrator.audit.advisor import record_tables
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import is_secret, looks_constant_only
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.config.suite import Suite
from readproof.orchestrator.record.drafting.draft import Draft, TaskDraft
from readproof.orchestrator.record.drafting.instruction import draft_instruction
from readproof.orchestrator.record.drafting.owners import owners_of
from readproof.orchestrator.record.drafting.traps import traps
from readproof.orchestrator.record.drafting.writes import Expecter, required_saves, without_overruled
from readproof.orchestrator.record.replaying.choices import Choice, as_script, entered_choices
from readproof.orchestrator.record.replaying.rollouts import WATCH_SECONDS, NothingToRecord, Replay, Rollouts
from readproof.orchestrator.record.replaying.saves import (
    Save,
    by_place,
    entries,
    passing_rows,
    possible_saves,
    undone,
    without_detours,
)
from readproof.orchestrator.record.replaying.steps import RecordedStep
from readproof.orchestrator.record.replaying.subjects import Subject, find_subjects
from readproof.orchestrator.record.replaying.trying import Run, Trier
from readproof.scorer.judging.values.comparison import show


class User(Protocol):
    """Whoever makes the recording."""

    def tell(self, message: str) -> None: ...

    def tell_progress(self, message: str) -> None:
        """It comes often, and need not always be shown."""

    async def ask(self, question: str) -> bool: ...

    async def finished(self) -> None:
        """Returns when they say that they have done the task."""


class Drafter:
    """The maker of one recording's draft. `reasons` says what it has decided, and why.

    `trials` are its replays of the task's rows, and `browsed` is one that stops short of saving.
    """

    trials: list[Trial]
    browsed: Trial

    def __init__(self, suite: Suite, rollouts: Rollouts, user: User, recorded: Trial, address: str) -> None:
        """`address` is the one that was typed where the steps end, if any was."""
        self._address = address
        self._suite = suite
        self._rollouts = rollouts
        self._user = user
        self._recorded = recorded
        self._secrets = list(suite.rules.secrets)
        self.reasons: list[str] = []

    async def draft(self, name: str, recorded: list[RecordedStep], files: Sequence[str]) -> Draft:
        first, saves = await self._follow(recorded)
        steps = self._shortened(recorded, saves)
        read = first.trial.before
        subjects, steps = find_subjects(steps, saves, read, self._secrets)
        picks = [subject.choice for subject in subjects]
        typed = entered_choices(steps, picks, self._secrets, saves[0].change)
        choices = sorted([*picks, *typed], key=lambda choice: choice.steps)

        entered = entries(steps)
        earlier = Run(first.trial, by_place(first.trial, entered))
        trier = Trier(self._rollouts, steps, saves, subjects, self._secrets, earlier)
        if not await trier.repeat(choices):
            why = trier.failure or "it saved something else"
            raise NothingToRecord(f"the steps did not work a second time: {why}")
        await self._compare(trier, saves, Run(self._recorded, by_place(self._recorded, entered)))
        self._user.tell("Replaying with other values...")
        await trier.vary(choices)
        required = required_saves(saves, choices, trier)
        choices = [choice for choice in choices if await self._is_parameter(choice, trier, required)]
        runs = await trier.fill_rows(choices)
        uneven = trier.cascade.uneven([run.changes for run in runs])
        dependants = trier.cascade.dependants(trier.base.changes)
        required = [save for save in required if dependants.get(save.place) not in uneven]
        runs = [run for run in runs if all(save.place in run.changes for save in required)]
        runs = without_overruled(runs, choices, required, trier)
        found = Expecter(trier, choices, runs, self._secrets, self._may_code).expect(required, uneven)
        self.reasons += [*_why_required(required, saves), *found.reasons]

        instruction = draft_instruction(steps, subjects, choices, found.writes, self._secrets)
        solution = as_script(steps, choices, self._secrets)
        task = TaskDraft(name, instruction, found.rows, found.writes, solution, files)
        self.trials = [replace(run.trial, parameters=row) for run, row in zip(runs, found.rows, strict=True)]
        saving = recorded[min(index for save in required for index in save.steps)]
        unsaved = next((index for index, one in enumerate(steps) if one.screen is saving.screen), 0)
        self.browsed = (await self._rollouts.replay(solution[:unsaved], found.rows[0])).trial
        subject = await self._owner(subjects)
        owners = owners_of(subject, found.writes, solution, read)
        owners = {table: column for table, column in owners.items() if table not in self._suite.rules.owners}
        if owners:
            self.reasons.append(
                f"A write to another record is recognised by {', '.join(map('.'.join, owners.items()))}."
            )
        noise = [*found.noise, *self._passing(first, task)]
        return Draft([task, *await self._traps(task, subject, read)], owners=owners, codes=found.codes, noise=noise)

    def _passing(self, replay: Replay, task: TaskDraft) -> list[Noise]:
        records = record_tables(self._suite) | {write.table for write in task.writes}
        rules = [rule for rule in passing_rows(replay, records) if rule not in self._suite.rules.noise]
        self.reasons += [f"A row of {rule.table} is noise, since the app added and removed one." for rule in rules]
        return rules

    async def _follow(self, steps: list[RecordedStep]) -> tuple[Replay, list[Save]]:
        """Replay the steps as they are, and read the store after each."""
        script = as_script(steps, [], self._secrets)
        replay = await self._rollouts.replay(script, {}, step_by_step=True)
        if replay.wrote_late:
            self._rollouts.settle = WATCH_SECONDS + 1
            replay = await self._rollouts.replay(script, {}, step_by_step=True)
        saves = possible_saves(steps, replay)
        if mistake := next(undone(steps, replay, saves), None):
            raise NothingToRecord(f"the recording has a mistake that was undone: {mistake}; do it again without that")
        if self._address and not saves:
            raise NothingToRecord(
                f"the page {self._address} was opened by its address, which no agent can do; reach it by clicking"
            )
        if replay.failure and not saves:
            raise NothingToRecord(f"the steps could not be replayed: {replay.failure}")
        if not saves:
            tables = ", ".join(sorted({change.table for change in self._recorded.changes}))
            seen = f"only what logging in and browsing write ({tables})" if tables else "no change at all"
            raise NothingToRecord(f"the recording has no write: the store shows {seen}. Save before you end it")
        main = saves[0]
        if main.by_looking or not (main.is_plain or entries(steps)):
            question = (
                f"The {main.place.op} of {main.place.table} could also come from browsing. Is it the task's record?"
            )
            if not await self._user.ask(question):
                raise NothingToRecord("the recording has no write of a record")
        return replay, [replace(main, is_plain=True, by_looking=False), *saves[1:]]

    def _shortened(self, steps: list[RecordedStep], saves: Sequence[Save]) -> list[RecordedStep]:
        main = [save for save in saves if save.is_plain and not save.by_looking]
        kept = without_detours(steps, main)
        if len(kept) < len(steps):
            left_out = len(steps) - len(kept)
            self.reasons.append(f"Steps left out, as coming after the last save or being corrected later: {left_out}.")
        return kept

    async def _compare(self, trier: Trier, saves: Sequence[Save], theirs: Run) -> None:
        """What the person did and the recorder missed shows as a difference between their store and a replay's."""
        main = [save.place for save in saves if save.is_plain]
        doubts = [f"you left {place.table} as it was" for place in main if place not in theirs.changes]
        missed = (place for place in theirs.changes if place not in trier.base.changes and not place.is_bookkeeping)
        doubts += dict.fromkeys(f"it has no {p.op} of {p.table}" for p in missed if not names.is_log(p.table))
        for place, column in trier.differences(theirs):
            ours, their = trier.base.value(place, column), theirs.value(place, column)
            # A person is slower than a replay, so an autosave can give their revision another number.
            is_passing = looks_constant_only(column, ours, trier.base.trial, place.table)
            if is_passing or is_secret(theirs.changes[place], column):
                trier.varying.add((place, column))
            elif place in main and not any(f"<secret:{name}>" in str(ours) for name in self._secrets):
                doubts.append(f"{place.table}.{column} is {show(ours)}, and you stored another value")
                trier.varying |= set() if their is None else {(place, column)}
        question = f"The replay differs from what you did: {'; '.join(doubts)}. Is the replay right?"
        if doubts and not await self._user.ask(question):
            raise NothingToRecord("the replay does not do what was done in the browser")

    async def _is_parameter(self, choice: Choice, trier: Trier, required: Sequence[Save]) -> bool:
        """A value stays a parameter though no other worked, so that the user can add rows."""
        if not choice.others:
            why = "no other value saved the same kind of change" if choice.ways else "there is no other"
            self.reasons.append(f"{choice.label} is the same in every row, since {why}.")
            return True
        if any(place == save.place for place, _ in trier.effects(choice) for save in required):
            return True
        self.reasons.append(f"{choice.label} is not checked, since another value changed nothing in the record.")
        question = f"What you entered in {choice.label} is not stored with the record, so nothing checks it. Go on?"
        if choice.kind != "picked" and not await self._user.ask(question):
            raise NothingToRecord(f"{choice.label} is in no store; add a [[store]] for where the app keeps it")
        choice.others = []
        return choice.kind == "picked"

    def _may_code(self, table: str, column: str, codes: Parameters) -> bool:
        """Codes hold for every task, and another may already expect the column's own values."""
        if (known := self._suite.rules.codes.get((table, column))) is not None:
            return all(known.get(label, code) == code for label, code in codes.items())
        writes = (write for task in self._suite.tasks for write in self._suite.case(task, 0).expected.writes)
        return not any(write.table == table and column in write.values | write.where for write in writes)

    async def _owner(self, subjects: Sequence[Subject]) -> Subject | None:
        known = [subject for subject in subjects if subject.table in self._suite.rules.owners]
        for subject in [] if known else subjects[:-1]:
            if await self._user.ask(f"Is the {subject.choice.label} the one whose record this is?"):
                return subject
        return next(iter(known or subjects[-1:]), None)

    async def _traps(self, task: TaskDraft, subject: Subject | None, read: Snapshot) -> list[TaskDraft]:
        proposed = (
            [trap for trap in traps(task, subject, read) if trap.name not in self._suite.tasks] if subject else []
        )
        return [trap for trap in proposed if await self._user.ask(f"{trap.comment} Add the task {trap.name}?")]


def _why_required(required: Sequence[Save], saves: Sequence[Save]) -> Iterator[str]:
    for save in required:
        why = (
            "it follows what you entered or picked"
            if save is not required[0]
            else "saving made it, and browsing did not"
        )
        yield f"The {save.place.op} of {save.place.table} is required, since {why}."
    if others := sorted({save.place.table for save in saves} - {save.place.table for save in required}):
        yield f"The audit settles what the app wrote beside it: {', '.join(others)}."
