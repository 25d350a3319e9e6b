"""Testing an experiment's scoring before money is spent on it."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from dataclasses import replace as with_fields
from itertools import chain, islice, zip_longest
from pathlib import Path

import anyio
from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.errors import InputError, nearest
from readproof.journal.case import Noise
from readproof.journal.verdict import Verdict
from readproof.orchestrator.audit.advice import Advice
from readproof.orchestrator.audit.advisor import advise, record_tables
from readproof.orchestrator.audit.analysis.pairing import as_written, pair
from readproof.orchestrator.audit.analysis.trials import Trial, latest_verdicts, read_trials
from readproof.orchestrator.audit.apply import apply_advice
from readproof.orchestrator.audit.forms import Variant, other_choices
from readproof.orchestrator.audit.harm import Harm, hidden_choice, mutate
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.suite import Suite, load_suite
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.pool.rewards import LateWrite
from readproof.orchestrator.pool.templates import SharedTemplates
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.schedule import OnProgress, run_schedule
from readproof.orchestrator.runner.session import open_session

# Each solution is run at least so often, with as many different rows as it has, and with one of them twice.
LEAST_RUNS = 3
MOST_FIELDS_OF_A_TASK = 16
MOST_FIELDS = 48
# Advice can bring more to light: a wait shows the late writes, and a passing solution lets the form be tried.
MOST_EDITS = 3


@dataclass
class FalseAccept:
    """The tasks in which a wrong result passed, and the rules of the file that hid it."""

    tasks: list[str] = field(default_factory=list)
    rules: list[Noise] = field(default_factory=list)
    shown_in: tuple[str, str] | None = None


@dataclass
class Audit:
    """What an audit found. `false_accepts` has each wrong result that passed, by the words that describe it.

    `unsteady` are the repeats that failed though their case had passed. `applied` is the advice that was written into
    the file before this audit, each with the noise rules that the file had then.
    """

    suite: Suite
    cases: int
    runs: int = 0
    unsolved: list[Verdict] = field(default_factory=list)
    unsteady: list[Verdict] = field(default_factory=list)
    passed_idle: list[Verdict] = field(default_factory=list)
    late_writes: list[LateWrite] = field(default_factory=list)
    mutations: int = 0
    fields_tried: int = 0
    # The labels of the fields that were too many to try, or whose form was not saved with the value that was tried.
    fields_left: list[str] = field(default_factory=list)
    false_accepts: dict[str, FalseAccept] = field(default_factory=dict)
    advice: Advice = field(default_factory=Advice)
    applied: list[tuple[Advice, tuple[Noise, ...]]] = field(default_factory=list)
    ended_early: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def clean(self) -> bool:
        faults = (self.unsolved, self.unsteady, self.passed_idle, self.late_writes, self.false_accepts)
        return not (any(faults) or self.ended_early)

    def accept(self, harms: Iterable[Harm], task: str) -> None:
        for harm in harms:
            known = self.false_accepts.setdefault(harm.what, FalseAccept(shown_in=harm.shown_in))
            known.tasks += [] if task in known.tasks else [task]
            rules = (as_written(rule, self.suite.rules.noise) for rule in harm.rules)
            known.rules += [rule for rule in rules if rule not in known.rules]


async def audit(experiment: Experiment, *, on_progress: OnProgress, stop: anyio.Event) -> Audit:
    """With a run id, its runs are kept, as ID-solution, ID-noop, ID-repeat and ID-fields."""
    return await _audit(experiment, on_progress, stop, None)


async def _audit(
    experiment: Experiment, on_progress: OnProgress, stop: anyio.Event, templates: SharedTemplates | None
) -> Audit:
    experiment = replace(checked(experiment), model=None, slip=0, vision=False, screenshots="none")
    suite = load_suite(experiment)
    with nullcontext(experiment.runs) if experiment.run_id else tempfile.TemporaryDirectory() as runs:
        stem = replace(experiment, runs=runs, agent="replay", agent_command=None, run_id=experiment.run_id or "audit")
        solved = make_plan(replace(stem, run_id=f"{stem.run_id}-solution"), suite)
        async with open_session(experiment, solved, claim(solved), stop, templates=templates) as pool:
            found = await _Auditor(stem, solved, pool, on_progress, stop).run()
    found.warnings = (*pool.warnings, *found.warnings, *_unused_codes(suite))
    return found


async def audit_and_apply(experiment: Experiment, *, on_progress: OnProgress, stop: anyio.Event) -> Audit:
    """Write the advice into the file and audit again, until there is no more. Returns the last audit."""
    async with SharedTemplates() as templates:
        return await audit_until_settled(experiment, on_progress, stop, templates)


async def audit_until_settled(
    experiment: Experiment, on_progress: OnProgress, stop: anyio.Event, templates: SharedTemplates
) -> Audit:
    if load_suite(experiment).file is None or experiment.file is None:
        raise InputError("--apply edits an experiment file that describes an app; name one, as in `audit FILE --apply`")
    file, applied = Path(experiment.file), list[tuple[Advice, tuple[Noise, ...]]]()
    while True:
        # A run cannot be resumed under other rules.
        run_id = f"{experiment.run_id}-{len(applied) + 1}" if experiment.run_id and applied else experiment.run_id
        audited = await anyio.Path(file).read_bytes()
        found = await _audit(replace(experiment, run_id=run_id), on_progress, stop, templates)
        found.applied = applied
        if found.ended_early or stop.is_set() or not found.advice or len(applied) == MOST_EDITS:
            return found
        apply_advice(file, audited, found.advice)
        applied.append((found.advice, found.suite.rules.noise))


class _Auditor:
    """One audit's runs, on one pool of workers."""

    def __init__(
        self, stem: Experiment, solved: Plan, pool: WorkerPool, on_progress: OnProgress, stop: anyio.Event
    ) -> None:
        self._stem = stem
        self._solved = solved
        self._pool = pool
        self._on_progress = on_progress
        self._stop = stop
        self._suite = solved.suite
        self._found = Audit(solved.suite, solved.meta.cases)

    async def run(self) -> Audit:
        found, suite, pool = self._found, self._suite, self._pool
        pool.watch_all = True
        solutions = await self._trials(self._solved)
        pool.watch_all = False
        verdicts = latest_verdicts(self._solved)
        found.unsolved = [verdict for verdict in verdicts.values() if verdict.status != "PASS"]

        # The built-in app's rules are not the user's to change, so they need no evidence for advice.
        if suite.file:
            repeated = self._plan("repeat", counts=self._repeats())
            solutions += await self._trials(repeated)
            failed = {verdict.task for verdict in found.unsolved}
            again = latest_verdicts(repeated).values()
            found.unsteady = [verdict for verdict in again if verdict.status != "PASS" and verdict.task not in failed]
        noop = self._plan("noop", replace(self._stem, agent="noop", script=None, cases=1))
        idle = await self._trials(noop)
        found.passed_idle = [v for v in latest_verdicts(noop).values() if v.status in ("PASS", "PARTIAL")]
        found.runs = len(solutions)

        by_task: defaultdict[str, list[Trial]] = defaultdict(list)
        for trial in solutions:
            by_task[trial.case.task].append(trial)
        right = {task: runs for task, runs in by_task.items() if all(run.passed for run in runs)}
        await self._try_fields(right)
        await pool.finish_watching()
        if found.ended_early:
            return found

        records = record_tables(suite)
        for trial in solutions[: len(verdicts)]:
            if trial.passed:
                tried, harms = mutate(trial, solutions, records)
                found.mutations += tried
                found.accept(harms, trial.case.task)
        found.late_writes = list(pool.late_writes)
        self._advise(solutions, idle)
        return found

    def _advise(self, solutions: list[Trial], idle: list[Trial]) -> None:
        found, suite = self._found, self._suite
        if seconds := self._pool.settle_advice():
            # The stores were read too early to show what the app does. A command is not for us to replace.
            found.advice = Advice(settle=None if suite.app.settle_command else seconds)
        elif suite.file:
            # A task that was not run may need a rule that these do not.
            whole = len(self._solved.meta.settings.tasks) == len(suite.tasks)
            hiding = [rule for accepted in found.false_accepts.values() for rule in accepted.rules]
            harmful = [rule for rule in suite.rules.noise if whole and rule in hiding]
            columns = {accepted.shown_in for accepted in found.false_accepts.values() if accepted.shown_in}
            found.advice = advise(suite, solutions, idle, harmful, columns)
            if whole and not (found.unsolved or found.unsteady):
                found.warnings = tuple(_unused_noise(suite, [*solutions, *idle]))

    def _repeats(self) -> dict[str, int]:
        """From the first seed again, so that one row is run twice."""
        settings, counts = self._solved.meta.settings, {}
        for task in settings.tasks:
            done, rows = settings.cases_of(task), min(self._suite.rows(task), LEAST_RUNS)
            counts[task] = max(1, LEAST_RUNS - done, rows if done < rows else 0)
        return counts

    async def _try_fields(self, right: dict[str, list[Trial]]) -> None:
        """Run each solution with one more field of its form changed. Tasks with one solution are tried once."""
        scripts = self._solved.agent.scripts
        tasks = {digest_value(scripts[task]): task for task in reversed(right) if right[task][0].case.expected.writes}
        paths = {task: self._suite.file_paths(runs[0].case) for task, runs in right.items()}
        each = [
            [
                Variant(f"{task}/field-{number}", right[task][0], extra, script, paths[task])
                for number, (extra, script) in enumerate(other_choices(scripts[task], right[task][0]), 1)
            ]
            for task in reversed(tasks.values())
        ]
        in_turn = chain.from_iterable(islice(zip_longest(*each), MOST_FIELDS_OF_A_TASK))
        variants = {variant.name: variant for variant in islice(filter(None, in_turn), MOST_FIELDS)}
        self._found.fields_left = [one.label for one in chain(*each) if one.name not in variants]
        if not variants:
            return
        suite = with_fields(self._suite, tasks=variants, families={"all": tuple(variants)})
        steps = self._stem.max_steps + 1
        plan = self._plan("fields", replace(self._stem, tasks=None, script=None, cases=1, max_steps=steps), suite)
        for result in await self._trials(plan):
            variant = variants[result.case.task]
            task = variant.model.case.task
            self._found.fields_tried += 1
            if not result.finished or len(pair(result).missing) == len(result.case.expected.required):
                self._found.fields_left.append(variant.label)
            if result.passed and (harm := hidden_choice(variant, result, right[task])):
                self._found.accept([harm], task)

    def _plan(
        self,
        name: str,
        experiment: Experiment | None = None,
        suite: Suite | None = None,
        counts: dict[str, int] | None = None,
    ) -> Plan:
        experiment = replace(experiment or self._stem, run_id=f"{self._stem.run_id}-{name}")
        return make_plan(experiment, suite or self._suite, counts=counts)

    async def _trials(self, plan: Plan) -> list[Trial]:
        if self._found.ended_early:
            return []
        with nullcontext() if plan is self._solved else claim(plan):
            schedule = await run_schedule(self._pool, plan, self._on_progress, self._stop)
        self._found.ended_early = schedule.ended_early
        return read_trials(plan)


def _unused_noise(suite: Suite, trials: list[Trial]) -> Iterable[str]:
    """Mutations add rows only to tables of records, so they would not show such a rule to be too wide."""
    for rule in suite.rules.noise:
        used = any(rule.covers(change.table, change.op) for trial in trials for change in trial.changes)
        if rule.ops == ("insert",) and not (rule.columns or rule.where or used):
            yield f"[noise] lets an agent add any row to {rule.table}, though no solution adds one"


def _unused_codes(suite: Suite) -> list[str]:
    """A misspelt name would otherwise show only as wrong values."""
    writes = [write for task in suite.tasks for write in suite.case(task, 0).expected.writes]
    used = {f"{write.table}.{column}" for write in writes for column in write.values | write.where}
    names = map(".".join, suite.rules.codes)
    return [f"no task expects a value for codes.{name}{nearest(name, used)}" for name in names if name not in used]
