"""The real thing behind the search's seam: warm workers, the gateway, and the limits on money and time."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from readproof.orchestrator.asking import Question
from readproof.orchestrator.fleet.executor import FleetSpec
from readproof.orchestrator.fleet.fleet import Fleet
from readproof.orchestrator.gateway.ledger import CapReached
from readproof.orchestrator.logs import open_log
from readproof.orchestrator.plan import make_plan
from readproof.orchestrator.progress import Progress
from readproof.orchestrator.runner import open_machinery, run_on
from readproof.orchestrator.search.folder import Setup
from readproof.orchestrator.search.seam import Batch, Halted, Trial
from readproof.orchestrator.search.setup import SearchPlan, claim_search
from readproof.orchestrator.search.trials import read_trials
from readproof.scorer.digests import digest_value
from readproof.scorer.errors import ReadproofError
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.harness import Harness
from readproof.scorer.journal.meta import Rows
from readproof.scorer.judging.outcomes import UNGRADED


class Lab:
    """`rolled` counts the rollouts since this start, and not those that a resume found on disk."""

    def __init__(self, plan: SearchPlan, setup: Setup, fleet: Fleet, stop: anyio.Event) -> None:
        self.plan = plan
        self.setup = setup
        self.fleet = fleet
        self.base = plan.base.harness
        self.tasks = plan.base.meta.settings.tasks
        self.on_verdict: Callable[[], None] = lambda: None
        self.rolled = 0
        self.started = anyio.current_time()
        self._stop = stop
        self._locks: defaultdict[Path, anyio.Lock] = defaultdict(anyio.Lock)
        self.allow(money=1, time=1)

    @property
    def spent(self) -> Decimal | None:
        return self.fleet.gateway.ledger.spent if self.fleet.gateway else None

    def allow(self, *, money: float, time: float) -> None:
        """Let the search use these shares of --max-spend and --max-hours."""
        hours = self.plan.experiment.max_hours
        self.deadline = self.started + hours * 3600 * time if hours else math.inf
        if self.fleet.gateway and self.plan.metering:
            self.fleet.gateway.allow(self.plan.metering.cap * Decimal(str(money)))

    def is_set(self) -> bool:
        """Schedules start nothing more once this is true."""
        return self._stop.is_set() or anyio.current_time() >= self.deadline

    def instruction(self, task: str, seed: int) -> str:
        return self.plan.base.suite.case(task, seed).instruction

    async def measure(self, harness: Harness, batch: Batch, label: str = "") -> list[Trial]:
        # Named by content, so one name can never answer for another harness, task or seed.
        name = f"{harness.digest[:12]}-s{batch.seed}x{batch.repeats}-{digest_value([batch.tasks, label])[:8]}"
        folder = RunFolder(self.plan.folder.runs / name)
        # A resume must not try this batch's platform errors again: all that was built on it would change.
        used = folder.path / ".used"
        if used.exists():
            return read_trials(folder)
        trials = await self.run(harness, batch, self.plan.folder.runs, name, label or "candidate")
        used.touch()
        return trials

    async def run(self, harness: Harness, batch: Batch, runs: Path, run_id: str, label: str) -> list[Trial]:
        """An ordinary run, resumed if it is there already."""
        rows: Rows = "held-out" if batch.seed >= self.setup.held_out_seed else "training"
        settings = {"tasks": batch.tasks, "seed": batch.seed, "rows": rows}
        experiment = replace(self.plan.experiment, runs=str(runs), run_id=run_id, harness=label, **settings)
        plan = make_plan(
            experiment, self.plan.base.suite, harness, counts=self._counts(batch, rows), search=self.plan.id
        )
        async with self._locks[plan.folder.path]:
            schedule = await run_on(self.fleet, plan, self._count, self)
        trials = read_trials(plan.folder)
        if schedule.ended_early and (schedule.winding_down or all(trial.outcome in UNGRADED for trial in trials)):
            raise self._halted(schedule.ended_early)
        return trials

    async def ask(
        self, label: str, system: str, prompt: str, schema: dict[str, Any] | None, sensitive: Sequence[str]
    ) -> str:
        gateway, model = self.fleet.gateway, self.plan.model
        if gateway is None or model is None:
            raise Halted("fault", "there is no model to ask; give --proposer-model")
        question, folder = Question(label, system, prompt, schema), self.plan.folder.replies
        if (reply := question.kept_reply(folder)) is not None:
            return reply
        if self.is_set():
            raise self._halted("it was asked to stop")
        try:
            return await question.ask(gateway, model, sensitive, folder)
        except ReadproofError as error:
            raise self._halted(str(error)) from None

    def _counts(self, batch: Batch, rows: Rows) -> dict[str, int]:
        """A held-out row is met once, since meeting it again would pass for evidence from another case."""
        if rows == "training" or not self.plan.base.meta.experiment or self.plan.experiment.held_out:
            return dict.fromkeys(batch.tasks, batch.repeats)
        suite = self.plan.base.suite.with_rows(rows)
        return {
            task: min(batch.repeats, suite.rows(task) if suite.holds_out(task) else batch.repeats)
            for task in batch.tasks
        }

    def _count(self, progress: Progress) -> None:
        if progress.verdict:
            self.rolled += 1
            self.on_verdict()

    def _halted(self, cause: str) -> Halted:
        halt = self.fleet.gateway.halt if self.fleet.gateway else None
        if self._stop.is_set():
            return Halted("stop", "it was asked to stop")
        if halt is not None:
            return Halted("money" if isinstance(halt, CapReached) else "fault", str(halt))
        return Halted("time", "--max-hours is used up") if self.is_set() else Halted("fault", cause)


@asynccontextmanager
async def open_lab(plan: SearchPlan, stop: anyio.Event | None = None) -> AsyncIterator[Lab]:
    for model in plan.metering.models if plan.metering else ():
        model.key()
    # A search runs many batches at once, so it can keep any number of workers busy.
    spec = await FleetSpec.of(plan.experiment, plan.base, 10**6, stop := stop or anyio.Event())
    with claim_search(plan) as setup, open_log(plan.folder.log) as log:
        async with open_machinery(plan.base, spec, plan.metering, plan.folder.ledger, log) as fleet:
            yield Lab(plan, setup, fleet, stop)
