"""The warm processes behind a run: the workers and the reward worker."""

import itertools
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from structlog.typing import FilteringBoundLogger

from readproof.orchestrator import containers, scratch
from readproof.orchestrator.attempt import Attempt
from readproof.orchestrator.child import Child, Role
from readproof.orchestrator.experiment import Experiment
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.groups import task_group
from readproof.orchestrator.metering import Meter
from readproof.orchestrator.plan import Plan
from readproof.orchestrator.rewards import RewardWorker
from readproof.orchestrator.seat import Seat
from readproof.scorer.errors import ReadproofError, describe
from readproof.scorer.journal.ledger import Payer
from readproof.scorer.journal.verdict import Verdict
from readproof.scorer.judging.case import Case
from readproof.scorer.judging.outcomes import Ending
from readproof.scorer.receipts.keys import default_home
from readproof.scorer.reward.protocol import Episode
from readproof.workers.agents.base import Briefing
from readproof.workers.browser.locate import find_chromium
from readproof.workers.protocol import Finished, FromWorker, Job, Start

ROLLOUTS_PER_WORKER = 6
# A browser grows with every context that it has had, so it is replaced, with its worker, after this many.
ROLLOUTS_PER_BROWSER = 250
# More than all the deadlines that a worker keeps around the agent's own time.
GRACE_SECONDS = 300


@dataclass(frozen=True)
class FleetSpec:
    workers: int
    concurrency: int
    start: Start
    home: Path

    @classmethod
    async def of(cls, experiment: Experiment, plan: Plan, cases: int) -> "FleetSpec":
        """This finds the browser, and builds the app's image if it has to."""
        # A worker with its browser keeps about two cores busy.
        workers = experiment.workers or max(1, min((os.cpu_count() or 1) // 2, cases // ROLLOUTS_PER_WORKER, 8))
        concurrency = experiment.concurrency or workers * ROLLOUTS_PER_WORKER
        app, chromium = plan.suite.app, find_chromium(experiment.chromium)
        docker = await containers.prepare(app, plan.meta.run_id) if experiment.sandbox == "docker" else None
        start = Start(chromium, app.needs_frames or experiment.screenshots != "none", app, docker)
        return cls(min(workers, concurrency), concurrency, start, default_home())


class Fleet:
    def __init__(self, spec: FleetSpec, gateway: Gateway | None, tasks: TaskGroup, log: FilteringBoundLogger) -> None:
        self._spec = spec
        self.gateway = gateway
        self._attempts: dict[int, Attempt] = {}
        self._numbers = itertools.count()
        role = Role("a worker", "readproof.workers", FromWorker, self._from_worker, self._tidy)
        self._seats = [Seat(role, self._greet, tasks, log, ROLLOUTS_PER_BROWSER) for _ in range(spec.workers)]
        self.rewards = RewardWorker(spec.home, tasks, log)
        self.concurrency = spec.concurrency
        # Shared, since a search has several runs going at once.
        self.places = anyio.Semaphore(spec.concurrency)
        self.log = log
        self._leaks: dict[str, None] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        notes = self.gateway.notes.items() if self.gateway else ()
        return (*self._leaks, *(f"{note}: {count}" for note, count in notes if count))

    async def warm_up(self) -> None:
        async with task_group() as tasks:
            for seat in self._seats:
                tasks.start_soon(seat.fill)
            tasks.start_soon(self.rewards.credential_digest)
            tasks.start_soon(self._sweep)

    async def _sweep(self) -> None:
        """Remove what killed runs left. A failure to is no reason not to run."""
        left = [str(path) for path in scratch.remove_abandoned()]
        if docker := self._spec.start.containers:
            with self._noting_leaks():
                left += await containers.remove_abandoned(docker.engine)
        if left:
            self.log.info("leftovers removed", leftovers=left)

    async def _tidy(self, folder: Path) -> None:
        if docker := self._spec.start.containers:
            with self._noting_leaks():
                await containers.remove_owned(docker.engine, folder)

    @contextmanager
    def _noting_leaks(self) -> Iterator[None]:
        try:
            yield
        except ReadproofError as error:
            self._note_leak(f"containers may be left, which `readproof clean` removes: {describe(error)}")

    def _note_leak(self, cause: str) -> None:
        self._leaks[cause] = None
        self.log.warning("leak", cause=cause)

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
            agent=plan.agent,
            briefing=Briefing(case.instruction, plan.harness, settings.agent.options, meter.access if meter else None),
            limits=settings.limits,
            screenshots=plan.screenshots,
        )
        docker = self._spec.start.containers
        attempt = Attempt(Episode(plan.address, case, number, docker.image if docker else None), self.rewards, meter)
        self._attempts[job.number] = attempt
        try:
            fault = await self._hand_over(job)
        finally:
            del self._attempts[job.number]
        return await attempt.conclude(Ending("platform", detail=fault or "the worker gave no ending"))

    async def _hand_over(self, job: Job) -> str | None:
        """Returns what went wrong with the worker, which is then replaced."""
        seat = min(self._seats, key=lambda seat: seat.load)
        try:
            async with seat.lease() as worker:
                finished = Finished(fault="the worker did not finish the rollout in time")
                with anyio.move_on_after(job.limits.max_seconds + GRACE_SECONDS):
                    try:
                        finished = await worker.channel.ask(job, Finished)
                    except ReadproofError as error:
                        finished = Finished(fault=describe(error))
                if finished.leak:
                    self._note_leak(finished.leak)
                if finished.fault:
                    self.log.warning("worker retired", cause=finished.fault)
                    seat.retire(worker)
                return finished.fault
        except ReadproofError as error:
            return describe(error)

    async def _greet(self, child: Child) -> None:
        await child.channel.tell(self._spec.start)

    async def _from_worker(self, message: FromWorker) -> None:
        # A job that we gave up on has its verdict, and its evidence must not change any more.
        if attempt := self._attempts.get(message.job):
            await attempt.handle(message)


@asynccontextmanager
async def open_fleet(spec: FleetSpec, gateway: Gateway | None, log: FilteringBoundLogger) -> AsyncIterator[Fleet]:
    """However it is left, no process or scratch folder of the fleet remains."""
    async with task_group() as tasks:
        yield Fleet(spec, gateway, tasks, log)
        tasks.cancel_scope.cancel()
