"""The audit with which a recording ends. It leans on the replays that were made already."""

from collections.abc import Callable, Sequence
from dataclasses import replace as with_fields
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from readproof.journal.case import Noise
from readproof.journal.outcomes import Outcome, Termination
from readproof.orchestrator.audit.advice import Advice
from readproof.orchestrator.audit.advisor import advise
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.apply import apply_advice
from readproof.orchestrator.audit.auditor import LEAST_RUNS, Audit, audit_until_settled
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import Suite, load_suite
from readproof.orchestrator.pool.templates import SharedTemplates
from readproof.orchestrator.record.drafting.draft import Draft
from readproof.orchestrator.runner.schedule import Progress
from readproof.orchestrator.runner.unsaved import for_replays
from readproof.scorer.judging.judge import judge


def _solved(suite: Suite, draft: Draft, replays: Sequence[Trial]) -> list[Trial]:
    """The replays of the tasks' rows, as cases of the suite."""
    return [
        with_fields(trial, case=suite.case(task.name, seed), parameters=suite.parameters(task.name, seed))
        for task in draft.tasks
        for seed, row in enumerate(task.rows)
        for trial in replays
        if task.writes and trial.parameters == row
    ]


def apply_first_advice(
    experiment: Experiment, draft: Draft, replays: Sequence[Trial], browsed: Trial
) -> list[tuple[Advice, tuple[Noise, ...]]]:
    """Write in what an audit would advise from these replays, which spares it a round of its own."""
    suite, file = load_suite(experiment), Path(experiment.file or "")
    solved = _solved(suite, draft, replays)
    idle = with_fields(browsed, case=solved[0].case, parameters=solved[0].parameters)
    if not (advice := advise(suite, solved, [idle])):
        return []
    apply_advice(file, file.read_bytes(), advice)
    return [(advice, suite.rules.noise)]


async def audit_draft(
    experiment: Experiment, draft: Draft, replays: Sequence[Trial], older: Sequence[Any], tell: Callable[[str], None]
) -> Audit:
    """Of the new tasks. If the noise of `older` tasks hides harm in them, only an audit of all can narrow it.

    It runs `prepare` again, so a task that depends on what that makes up, such as random keys, is found out.
    """
    experiment = for_replays(experiment)
    names = tuple(task.name for task in draft.tasks)
    numbers = count(1)

    def on_progress(progress: Progress) -> None:
        if progress.verdict:
            tell(f"Rollouts of the audit so far: {next(numbers)}. It usually needs 10 to 40.")

    async with SharedTemplates(fresh=True) as templates:
        run = partial(audit_until_settled, on_progress=on_progress, stop=anyio.Event(), templates=templates)

        async def again(earlier: Audit, wider: Experiment) -> Audit:
            later = await run(wider)
            later.applied[:0] = earlier.applied
            return later

        # Every row has been replayed already, so only a few are run again, unless the final rules fail another.
        few = replace(experiment, tasks=names, cases=min(LEAST_RUNS, len(draft.tasks[0].rows)))
        audit = await run(few)
        replays_pass = all(map(_passes, _solved(audit.suite, draft, replays)))
        if audit.clean and not replays_pass:
            audit = await again(audit, replace(experiment, tasks=names))
        elif replays_pass and few.concurrency != 1 and (failed := [*audit.unsolved, *audit.unsteady]):
            # On a busy machine, an app's own timers, such as that of an autosave, can overtake a step.
            audit = await again(audit, replace(few, concurrency=1))
            if audit.clean:
                audit.warnings += (
                    f"{failed[0].case_id} was {failed[0].outcome.value} once, and passed when rollouts ran one at a "
                    "time. If right runs fail on this machine, lower --concurrency.",
                )
        if audit.false_accepts and older and all("solution" in task for task in older):
            audit = await again(audit, replace(experiment, tasks=None))
    return audit


def _passes(trial: Trial) -> bool:
    saved = Termination("reported", "saved")
    return judge(trial.case.expected, trial.before, trial.after, saved).outcome is Outcome.VERIFIED
