"""Running a harness on a batch of cases. This is all that a search knows of workers and apps."""

import dataclasses
from collections import defaultdict
from pathlib import Path

import anyio
from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.outcomes import UNGRADED
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.runner.budget import Budget
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import make_plan
from readproof.orchestrator.runner.results import RolloutResult, read_results
from readproof.orchestrator.runner.schedule import OnProgress, run_schedule
from readproof.orchestrator.search.plan import SearchPlan
from readproof.orchestrator.search.select.candidates import Batch


class Evaluator:
    """The runner of a search's rollouts: it makes each batch an ordinary run on one pool of workers."""

    def __init__(self, plan: SearchPlan, pool: WorkerPool, budget: Budget, on_progress: OnProgress) -> None:
        self._plan = plan
        self._pool = pool
        self._budget = budget
        self._on_progress = on_progress
        # Another optimiser may ask for one batch twice at once, and a run's folder has one writer.
        self._locks: defaultdict[Path, anyio.Lock] = defaultdict(anyio.Lock)

    async def evaluate(self, harness: Harness, batch: Batch, label: str = "") -> list[RolloutResult]:
        """The results, by seed and then task. Asking again costs nothing, unless it is under another `label`."""
        # The run is named by its content, so one name can never answer for another harness, task or seed.
        name = f"{harness.digest[:12]}-s{batch.seed}x{batch.repeats}-{digest_value([batch.tasks, label])[:8]}"
        folder = RunFolder(self._plan.folder.runs / name)
        # A resume must not try this batch's platform errors again: all that was built on it would change.
        used = folder.path / ".used"
        if used.exists():
            return read_results(folder)
        results = await self.run(harness, batch, folder.path, label or "candidate")
        used.touch()
        return results

    async def run(self, harness: Harness, batch: Batch, path: Path, label: str) -> list[RolloutResult]:
        """Make or resume the run at `path`. Raises `Halted` rather than return only a part of the batch."""
        place = {"runs": str(path.parent), "run_id": path.name}
        cases = {"tasks": batch.tasks, "seed": batch.seed, "rows": batch.split}
        experiment = replace(self._plan.experiment, harness=label, **place, **cases)
        plan = make_plan(experiment, self._plan.base.suite, harness, counts=self._counts(batch), search=self._plan.id)
        # The search's ledger, and not this run's folder, has the prices that a resume keeps.
        plan = dataclasses.replace(plan, model=self._plan.base.model)
        async with self._locks[path]:
            with claim(plan):
                schedule = await run_schedule(self._pool, plan, self._on_progress, self._budget)
        results = read_results(plan.folder)
        if schedule.ended_early and (schedule.winding_down or all(result.outcome in UNGRADED for result in results)):
            raise self._budget.halted(schedule.ended_early)
        return results

    def _counts(self, batch: Batch) -> dict[str, int]:
        """A held-out row is run once, since running it again would pass for evidence from another case."""
        counts, suite = dict.fromkeys(batch.tasks, batch.repeats), self._plan.base.suite
        if batch.split == "held-out" and suite.has_rows and not self._plan.experiment.held_out:
            suite = suite.with_rows(batch.split)
            counts |= {task: min(batch.repeats, suite.rows(task)) for task in batch.tasks if suite.holds_out(task)}
        return counts
