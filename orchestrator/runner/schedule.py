"""Getting every case of a plan graded, a bounded number at a time."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import islice
from typing import Protocol

from msgspec import Struct

from readproof.common.concurrency import task_group
from readproof.common.errors import ReadproofError, describe
from readproof.journal.case import Case
from readproof.journal.outcomes import UNGRADED, Outcome
from readproof.journal.verdict import Verdict, read_verdicts
from readproof.orchestrator.gateway.budget.ledger import CapReached
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.runner.plan import Plan
from readproof.orchestrator.runner.rollout import run_rollout
from readproof.scorer.reward.protocol import CloseRun, OpenRun, RecordUnstarted


class Progress(Struct, frozen=True):
    """A run's progress, sent at the start and after each verdict. Its counts include a resumed run's past."""

    run_id: str
    planned: int
    graded: int
    outcomes: dict[str, int]
    verdict: Verdict | None
    spent_usd: float | None = None
    max_spend: float | None = None


OnProgress = Callable[[Progress], None]

TRIES = 3
# So many cases in a row that fail every try mean that the machine is broken, not unlucky.
HOPELESS_CASES = 4


class Stop(Protocol):
    """A signal that no more rollouts are to start."""

    def is_set(self) -> bool: ...


class Schedule:
    """The queue of a run's cases that have no grade yet. It comes from the journal, so a resume is no special case."""

    def __init__(self, plan: Plan, pool: WorkerPool, on_progress: OnProgress, stop: Stop) -> None:
        self._plan = plan
        self._pool = pool
        self._on_progress = on_progress
        self._stop = stop
        self._latest: dict[str, tuple[int, Outcome]] = {}
        self._outcomes: Counter[str] = Counter()
        self.right = 0
        self._hopeless = 0
        self._last_fault = ""
        self._halted: str | None = None
        for verdict in read_verdicts(plan.folder):
            self._count(verdict)
        self._waiting = (case for case in plan.cases() if not self._is_graded(case))

    async def run(self) -> None:
        self._on_progress(self.progress())
        async with task_group() as tasks:
            for _ in range(min(self._pool.concurrency, self._plan.meta.cases - self.progress().graded)):
                tasks.start_soon(self._work_through_cases)
        if self.cap_reached:
            await self._record_unstarted()

    def progress(self, verdict: Verdict | None = None) -> Progress:
        outcomes = {outcome: count for outcome, count in self._outcomes.items() if count}
        graded = sum(count for outcome, count in outcomes.items() if outcome not in UNGRADED)
        gateway = self._pool.gateway
        money = (float(gateway.ledger.spent), float(gateway.ledger.cap)) if gateway else (None, None)
        return Progress(self._plan.meta.run_id, self._plan.meta.cases, graded, outcomes, verdict, *money)

    @property
    def cap_reached(self) -> bool:
        return isinstance(self._gateway_halt, CapReached) and self.ended_early is not None

    @property
    def ended_early(self) -> str | None:
        """Why cases are left, if any are."""
        if self.progress().graded == self._plan.meta.cases:
            return None
        if self.winding_down:
            return self._halted or str(self._gateway_halt or "it was asked to stop")
        return f"platform errors are left after {TRIES} tries each (the last: {self._last_fault})"

    @property
    def _gateway_halt(self) -> ReadproofError | None:
        return self._pool.gateway.halt if self._pool.gateway else None

    @property
    def winding_down(self) -> bool:
        return self._halted is not None or self._stop.is_set() or self._gateway_halt is not None

    async def _work_through_cases(self) -> None:
        try:
            while True:
                async with self._pool.capacity, self._admission():
                    self._check_room()
                    if self.winding_down or (case := next(self._waiting, None)) is None:
                        return
                    await self._grade(case)
        except (ReadproofError, OSError) as error:
            self._halted = self._halted or f"a verdict could not be written: {describe(error)}"

    def _check_room(self) -> None:
        self._halted = self._halted or self._pool.room.lack(self._plan.folder, self._pool.concurrency)

    def _admission(self) -> AbstractAsyncContextManager[None]:
        if self._pool.gateway is None or self._plan.model is None:
            return nullcontext()
        return self._pool.gateway.pacer.admission(self._plan.meta.settings.limits.max_steps, lambda: self.winding_down)

    async def _record_unstarted(self) -> None:
        unstarted = (case for case in self._waiting if case.case_id not in self._latest)
        while cases := list(islice(unstarted, 1000)):
            await self._pool.rewards.tell(
                RecordUnstarted(self._plan.address, cases, f"never started: {self._gateway_halt}")
            )
            self._outcomes[Outcome.BUDGET_STOP.value] += len(cases)

    async def _grade(self, case: Case) -> None:
        """Only our own faults are tried again. What the agent did, harm included, stands."""
        for _ in range(TRIES):
            verdict = await run_rollout(self._pool, self._plan, case, self._next_attempt(case))
            self._count(verdict)
            self._pool.log.info("verdict", case=case.case_id, attempt=verdict.attempt, outcome=verdict.outcome)
            self._on_progress(self.progress(verdict))
            if verdict.outcome is not Outcome.PLATFORM_ERROR:
                self._hopeless = 0
                return
            self._last_fault = verdict.detail
            if self.winding_down:
                return
        self._hopeless += 1
        if self._hopeless >= HOPELESS_CASES:
            self._halted = f"{HOPELESS_CASES} cases in a row failed every try (the last: {self._last_fault})"

    def _next_attempt(self, case: Case) -> int:
        return self._plan.attempt_after(case, self._latest.get(case.case_id, (0, None))[0])

    def _is_graded(self, case: Case) -> bool:
        return case.case_id in self._latest and self._latest[case.case_id][1] not in UNGRADED

    def _count(self, verdict: Verdict) -> None:
        if earlier := self._latest.get(verdict.case_id):
            self._outcomes[earlier[1].value] -= 1
        self._latest[verdict.case_id] = (verdict.attempt, verdict.outcome)
        self._outcomes[verdict.outcome.value] += 1
        self.right += verdict.status == "PASS"


async def run_schedule(pool: WorkerPool, plan: Plan, on_progress: OnProgress, stop: Stop) -> Schedule:
    """The plan's folder must have been claimed."""
    await pool.rewards.tell(OpenRun(plan.address))
    schedule = Schedule(plan, pool, on_progress, stop)
    await schedule.run()
    await pool.rewards.tell(CloseRun(plan.address))
    return schedule
