"""The warm processes behind a run: the workers and the reward worker."""

import itertools
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import islice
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
from readproof.scorer.channel import PeerGone
from readproof.scorer.errors import InputError, PlatformError, ReadproofError, describe
from readproof.scorer.journal.ledger import Payer
from readproof.scorer.journal.verdict import Verdict
from readproof.scorer.judging.case import Case
from readproof.scorer.judging.outcomes import Ending
from readproof.scorer.receipts.keys import default_home
from readproof.scorer.reward.protocol import Episode, Inspect
from readproof.workers.agents.base import Briefing
from readproof.workers.apps import OwnApp
from readproof.workers.browser.locate import find_chromium
from readproof.workers.protocol import Finished, FromWorker, Job, Probe, Register, Start, Tell

ROLLOUTS_PER_WORKER = 6
# A browser grows with every context that it has had, so it is replaced, with its worker, after this many.
ROLLOUTS_PER_BROWSER = 250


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
        secrets = plan.suite.secrets()
        contained = app.image is not None if isinstance(app, OwnApp) else experiment.sandbox == "docker"
        docker = await containers.prepare(app, plan.meta.run_id) if contained else None
        start = Start(
            chromium,
            app.needs_frames or experiment.screenshots != "none",
            app,
            docker,
            secrets,
            experiment.fresh_browser,
        )
        return cls(min(workers, concurrency), concurrency, start, default_home())

    @property
    def image(self) -> str | None:
        """The image that the app runs in."""
        if isinstance(app := self.start.app, OwnApp):
            return app.image.name if app.image else None
        return self.start.containers.image if self.start.containers else None

    @property
    def grace_seconds(self) -> float:
        """More than all the deadlines that a worker keeps around the agent's own time."""
        return 300 + (3 * app.start_seconds if isinstance(app := self.start.app, OwnApp) else 0)


class Fleet:
    def __init__(self, spec: FleetSpec, gateway: Gateway | None, tasks: TaskGroup, log: FilteringBoundLogger) -> None:
        self._spec = spec
        self.gateway = gateway
        self._handlers: dict[int, Tell] = {}
        self._numbers = itertools.count()
        role = Role("a worker", "readproof.workers", FromWorker, self._from_worker, self._tidy)
        self._seats = [Seat(role, self._greet, tasks, log, ROLLOUTS_PER_BROWSER) for _ in range(spec.workers)]
        self.rewards = RewardWorker(spec.home, spec.start.secrets, tasks, log)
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
            agent=plan.agent.source,
            briefing=Briefing(
                case.instruction, plan.harness, plan.agent.options(plan.suite, case), meter.access if meter else None
            ),
            limits=settings.limits,
            screenshots=plan.screenshots,
        )
        attempt = Attempt(Episode(plan.address, case, number, self._spec.image), self.rewards, meter)
        self._handlers[job.number] = attempt.handle
        try:
            fault = await self._hand_over(job)
        finally:
            del self._handlers[job.number]
        return await attempt.conclude(Ending("platform", detail=fault or "the worker gave no ending"))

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
        if handle := self._handlers.get(message.job):
            await handle(message)


@asynccontextmanager
async def open_fleet(spec: FleetSpec, gateway: Gateway | None, log: FilteringBoundLogger) -> AsyncIterator[Fleet]:
    """However it is left, no process or scratch folder of the fleet remains."""
    async with task_group() as tasks:
        yield Fleet(spec, gateway, tasks, log)
        tasks.cancel_scope.cancel()
