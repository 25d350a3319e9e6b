"""Running a harness on a batch of cases. This is all that a search knows of workers and apps."""

import dataclasses
from collections import defaultdict
from functools import partial
from pathlib import Path

import anyio
from msgspec.structs import replace

from readproof.common.concurrency import gather
from readproof.common.digests import digest_value
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import read_meta
from readproof.journal.outcomes import UNGRADED
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.runner.budget import Budget
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import make_plan
from readproof.orchestrator.runner.results import RolloutResult, read_results
from readproof.orchestrator.runner.schedule import OnProgress, run_schedule
from readproof.orchestrator.search.plan import SearchPlan
from readproof.orchestrator.search.select.candidates import Batch, CaseKey, batches_of

# The file that marks a run whose results the search has built on.
_USED = ".used"
_UNLABELLED = "candidate"


class Evaluator:
    """The runner of a search's rollouts: it makes each batch an ordinary run on one pool of workers."""

    def __init__(self, plan: SearchPlan, pool: WorkerPool, budget: Budget, on_progress: OnProgress) -> None:
        self._plan = plan
        self._pool = pool
        self._budget = budget
        self._on_progress = on_progress
        # Another optimiser may ask for one batch twice at once, and a run's folder has one writer.
        self._locks: defaultdict[Path, anyio.Lock] = defaultdict(anyio.Lock)
        # The runs of earlier starts, which may have divided the cases into other batches.
        self._earlier = _index(plan.folder.runs)
        self._paid = {key for key, runs in self._earlier.items() if any((run / _USED).exists() for run in runs)}

    async def evaluate(self, harness: Harness, batch: Batch, label: str = "") -> list[RolloutResult]:
        """The results, by seed and then task. A batch is paid for once, and so is a case that an earlier start ran.

        Under another `label`, the harness is run again.
        """
        # The run is named by its content, so one name can never answer for another harness, task or seed.
        name = f"{harness.digest[:12]}-s{batch.seed}x{batch.repeats}-{digest_value([batch.tasks, label])[:8]}"
        folder = RunFolder(self._plan.folder.runs / name)
        # A resume must not try this batch's platform errors again: all that was built on it would change.
        if (folder.path / _USED).exists():
            return read_results(folder)
        known = {} if folder.meta.exists() else self._stored(harness, batch, label or _UNLABELLED)
        self._paid |= {(harness.digest, label or _UNLABELLED, case) for case in known}
        if not known:
            self._count_towards_limit(harness, batch, label or _UNLABELLED)
            results = await self.run(harness, batch, folder.path, label or _UNLABELLED)
            (folder.path / _USED).touch()
            return results
        rest = batches_of(set(batch.cases) - known.keys(), batch.tasks)
        for results in await gather(partial(self.evaluate, harness, part, label) for part in rest):
            known |= {CaseKey.of(result): result for result in results}
        return [known[case] for case in sorted(known)]

    def _count_towards_limit(self, harness: Harness, batch: Batch, label: str) -> None:
        """A search that release 0.1.0 began may have paid for cases that are not asked for now. They count too."""
        asked = {(harness.digest, label, case) for case in batch.cases}
        if self._earlier:
            self._budget.require_rollouts(len(self._paid | asked))
        self._paid |= asked

    def _stored(self, harness: Harness, batch: Batch, label: str) -> dict[CaseKey, RolloutResult]:
        """The results that other runs have for the batch's cases."""
        cases, found = set(batch.cases), {}
        for path in sorted({path for case in cases for path in self._earlier.get((harness.digest, label, case), ())}):
            used = (path / _USED).exists()
            for result in read_results(RunFolder(path)):
                if CaseKey.of(result) in cases and (used or result.outcome not in UNGRADED):
                    found[CaseKey.of(result)] = result
        return found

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


def _index(runs: Path) -> dict[tuple[str, str, CaseKey], list[Path]]:
    """The runs that planned each case, by their harness's digest and their label."""
    index = defaultdict(list)
    for path in runs.glob("*/meta.json"):
        if meta := read_meta(RunFolder(path.parent)):
            settings = meta.settings
            for case in Batch(settings.tasks, settings.seed, settings.repeats).cases:
                index[settings.harness, meta.target.harness, case].append(path.parent)
    return index
