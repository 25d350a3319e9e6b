"""The real thing behind the search's seam: warm workers, the gateway, and the limits on money and time."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.errors import ReadproofError
from readproof.common.logs import open_log
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import Split
from readproof.journal.outcomes import UNGRADED
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.gateway.budget.ledger import CapReached
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.pool.spec import PoolSpec
from readproof.orchestrator.runner.plan import make_plan
from readproof.orchestrator.runner.questions import Question
from readproof.orchestrator.runner.results import Halted, RolloutResult, read_results
from readproof.orchestrator.runner.run import open_session, run_on
from readproof.orchestrator.runner.schedule import Progress
from readproof.orchestrator.search.output.folder import SearchSetup
from readproof.orchestrator.search.plan import SearchPlan, claim_search, plan_search
from readproof.orchestrator.search.select.pool import Batch


class Evaluator:
    """`rolled` counts the rollouts since this start, and not those that a resume found on disk."""

    def __init__(self, plan: SearchPlan, setup: SearchSetup, fleet: WorkerPool, stop: anyio.Event) -> None:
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

    async def measure(self, harness: Harness, batch: Batch, label: str = "") -> list[RolloutResult]:
        # Named by content, so one name can never answer for another harness, task or seed.
        name = f"{harness.digest[:12]}-s{batch.seed}x{batch.repeats}-{digest_value([batch.tasks, label])[:8]}"
        folder = RunFolder(self.plan.folder.runs / name)
        # A resume must not try this batch's platform errors again: all that was built on it would change.
        used = folder.path / ".used"
        if used.exists():
            return read_results(folder)
        trials = await self.run(harness, batch, self.plan.folder.runs, name, label or "candidate")
        used.touch()
        return trials

    async def run(self, harness: Harness, batch: Batch, runs: Path, run_id: str, label: str) -> list[RolloutResult]:
        """An ordinary run, resumed if it is there already."""
        rows: Split = "held-out" if batch.seed >= self.setup.held_out_seed else "training"
        settings = {"tasks": batch.tasks, "seed": batch.seed, "rows": rows}
        experiment = replace(self.plan.experiment, runs=str(runs), run_id=run_id, harness=label, **settings)
        plan = make_plan(
            experiment, self.plan.base.suite, harness, counts=self._counts(batch, rows), search=self.plan.id
        )
        async with self._locks[plan.folder.path]:
            schedule = await run_on(self.fleet, plan, self._count, self)
        trials = read_results(plan.folder)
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

    def _counts(self, batch: Batch, rows: Split) -> dict[str, int]:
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
async def open_evaluator(plan: SearchPlan, stop: anyio.Event | None = None) -> AsyncIterator[Evaluator]:
    for model in plan.metering.models if plan.metering else ():
        model.key()
    # A search runs many batches at once, so it can keep any number of workers busy.
    spec = await PoolSpec.of(plan.experiment, plan.base, 10**6, stop := stop or anyio.Event())
    with claim_search(plan) as setup, open_log(plan.folder.log) as log:
        async with open_session(plan.base, spec, plan.metering, plan.folder.ledger, log) as fleet:
            yield Evaluator(plan, setup, fleet, stop)


@contextmanager
def blocking_evaluator(
    experiment: Experiment, *, needs_model: bool = False
) -> Iterator[tuple[BlockingPortal, Evaluator]]:
    """Use it as `portal.call(lab.measure, harness, batch)`, from any thread."""
    plan = plan_search(experiment, needs_model=needs_model, proposes=False)
    failure = None
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(open_evaluator(plan)) as lab:
        try:
            yield portal, lab
        except BaseException as error:  # noqa: BLE001 - raised below, as itself and not inside a task group's wrapper
            failure = error
    if failure:
        raise failure
