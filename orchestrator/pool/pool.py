"""The warm processes behind a run: the workers and the reward worker."""

import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice

import anyio
from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError, PlatformError, ReadproofError, describe
from readproof.common.rpc import PeerGone
from readproof.journal.case import Case
from readproof.journal.ledger import Payer
from readproof.journal.outcomes import Termination
from readproof.journal.verdict import Verdict
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.pool.executors.process import Peer
from readproof.orchestrator.pool.metering import Meter
from readproof.orchestrator.pool.rewards import RewardWorker
from readproof.orchestrator.pool.rollout import Attempt
from readproof.orchestrator.pool.slot import WorkerSlot
from readproof.orchestrator.pool.spec import Executor, PoolSpec, open_executor
from readproof.orchestrator.runner.plan import Plan
from readproof.scorer.reward.protocol import Inspect, RolloutRef
from readproof.workers.agents.base import Briefing
from readproof.workers.protocol import Finished, FromWorker, Job, Probe, Register, Tell

# A browser grows with every context that it has had, so it is replaced, with its worker, after this many.
ROLLOUTS_PER_BROWSER = 250


class WorkerPool:
    def __init__(
        self,
        spec: PoolSpec,
        executor: Executor,
        workers: int,
        gateway: Gateway | None,
        tasks: TaskGroup,
        log: FilteringBoundLogger,
    ) -> None:
        self._executor = executor
        self._spec = spec
        self.gateway = gateway
        self._handlers: dict[int, Tell] = {}
        self._numbers = itertools.count()
        new_worker = partial(executor.new_worker, self._from_worker, log)
        self._seats = [WorkerSlot(new_worker, self._greet, tasks, ROLLOUTS_PER_BROWSER) for _ in range(workers)]
        self.rewards = RewardWorker(spec.needs.kit.secrets, tasks, log, executor.fetch)
        self.concurrency = spec.concurrency(workers)
        # Shared, since a search has several runs going at once.
        self.places = anyio.Semaphore(self.concurrency)
        self.log = log
        log.info("fleet planned", workers=workers, concurrency=self.concurrency)

    @property
    def warnings(self) -> tuple[str, ...]:
        notes = self.gateway.notes.items() if self.gateway else ()
        return (*self._executor.leaks, *(f"{note}: {count}" for note, count in notes if count))

    async def warm_up(self) -> None:
        async with task_group() as tasks:
            for seat in self._seats:
                tasks.start_soon(seat.fill)
            tasks.start_soon(self.rewards.credential_digest)
            tasks.start_soon(self._executor.sweep, self.log)

    async def try_app(self, plan: Plan) -> None:
        """An app that cannot be started or read is the user's to mend, and is best found before any rollout."""
        cases = list(islice(plan.cases(), len(plan.meta.settings.tasks)))

        async def inspect(message: FromWorker) -> None:
            assert isinstance(message, Register)
            await self.rewards.tell(Inspect(cases, message.stores))

        probe = Probe(next(self._numbers), cases[0].setup, await self.rewards.credential_digest())
        self._handlers[probe.number] = inspect
        try:
            await (await self._seats[0].fill()).channel.tell(probe)
        except PeerGone:
            return
        except PlatformError as error:
            raise InputError(str(error), error.output) from None

    async def roll(self, plan: Plan, case: Case, number: int) -> Verdict:
        """Attempt `number` at a case. Raises only if no verdict at all can be written."""
        settings = plan.meta.settings
        credential_digest = await self.rewards.credential_digest()
        meter = None
        if self.gateway and plan.model:
            payer = Payer(case.task, plan.meta.run_id, case.case_id, number)
            meter = Meter(self.gateway, plan.model, payer, settings.limits.max_seconds)
        job = Job(
            number=next(self._numbers),
            setup=case.setup,
            credential_digest=credential_digest,
            agent=plan.agent.source,
            briefing=Briefing(
                case.instruction, plan.harness, plan.agent.options(plan.suite, case), meter.access if meter else None
            ),
            limits=settings.limits,
            screenshots=plan.screenshots,
        )
        attempt = Attempt(RolloutRef(plan.address, case, number), self.rewards, meter)
        self._handlers[job.number] = attempt.handle
        try:
            fault = await self._hand_over(job)
        finally:
            del self._handlers[job.number]
        return await attempt.conclude(Termination("platform", detail=fault or "the worker gave no ending"))

    async def _hand_over(self, job: Job) -> str | None:
        """Returns what went wrong with the worker, which is then replaced."""
        seat = min(self._seats, key=lambda seat: seat.load)
        try:
            async with seat.lease() as worker:
                finished = Finished(fault="the worker did not finish the rollout in time")
                with anyio.move_on_after(job.limits.max_seconds + self._spec.grace_seconds):
                    try:
                        finished = await worker.channel.ask(job, Finished)
                    except ReadproofError as error:
                        finished = Finished(fault=": ".join([describe(error), *error.output.splitlines()[-1:]]))
                if finished.leak:
                    self._executor.leaks[finished.leak] = None
                    self.log.warning("leak", cause=finished.leak)
                if finished.fault:
                    self.log.warning("worker retired", cause=finished.fault)
                    seat.retire(worker)
                return finished.fault
        except ReadproofError as error:
            return describe(error)

    async def _greet(self, child: Peer) -> None:
        await child.channel.tell(self._executor.greeting)

    async def _from_worker(self, message: FromWorker) -> None:
        # A job that we gave up on has its verdict, and its evidence must not change any more.
        if handle := self._handlers.get(message.job):
            await handle(message)


@asynccontextmanager
async def open_pool(spec: PoolSpec, gateway: Gateway | None, log: FilteringBoundLogger) -> AsyncIterator[WorkerPool]:
    """However it is left, no process or scratch folder of the fleet remains."""
    async with open_executor(spec, gateway, log) as (executor, workers), task_group() as tasks:
        yield WorkerPool(spec, executor, workers, gateway, tasks, log)
        tasks.cancel_scope.cancel()
