"""An open run with warm workers, which starts an episode whenever it is asked to."""

import logging
import math
import operator
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import SupportsIndex

import anyio
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError, PlatformError, ReadproofError, describe
from readproof.journal.case import Case
from readproof.journal.outcomes import UNGRADED
from readproof.journal.verdict import Verdict, read_verdicts
from readproof.orchestrator.config.experiment import SETTINGS, Experiment, checked
from readproof.orchestrator.config.models import gateway_spec
from readproof.orchestrator.environment.episode import Episode, Turns
from readproof.orchestrator.environment.plan import plan_environment
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import MAX_CASES, Plan
from readproof.orchestrator.runner.rollout import run_rollout
from readproof.orchestrator.runner.schedule import TRIES
from readproof.orchestrator.runner.session import open_session
from readproof.scorer.reward.protocol import CloseRun, OpenRun


class CaseIds:
    """The ids of an open run's cases. Each episode gets its own, since a report counts one verdict for each id.

    The second episode of `task@0` is `task@0#2`. An id whose episode was not graded is given out again.
    """

    def __init__(self, plan: Plan) -> None:
        self._taken = {v.case_id for v in read_verdicts(plan.folder) if v.outcome not in UNGRADED}
        # For each case, a number below which all are taken.
        self._lowest: defaultdict[tuple[str, int], int] = defaultdict(lambda: 1)

    def take(self, case: Case) -> Case:
        number = self._lowest[case.task, case.seed]
        while (case_id := case.case_id if number == 1 else f"{case.case_id}#{number}") in self._taken:
            number += 1
        self._lowest[case.task, case.seed] = number + 1
        self._taken.add(case_id)
        return replace(case, case_id=case_id)

    def give_back(self, case: Case) -> None:
        self._taken.remove(case.case_id)
        self._lowest.pop((case.task, case.seed), None)


class Environment:
    """A source of episodes, all of which are written to one run. `open_environment` makes it."""

    def __init__(self, experiment: Experiment, plan: Plan, pool: WorkerPool, rollouts: TaskGroup) -> None:
        self._plan = plan
        self._pool = pool
        self._rollouts = rollouts
        self._think_seconds = experiment.max_think_seconds
        self._ids = CaseIds(plan)
        self._open: set[Turns] = set()
        self._closed = False
        # With no limit of the user's own there is none: a program that opens a batch and then steps it would hang.
        self._places = anyio.CapacityLimiter(experiment.concurrency or math.inf)
        self.run_id = plan.meta.run_id
        self.path = plan.folder.path
        self.tasks = plan.meta.settings.tasks

    async def reset(self, task: str, seed: SupportsIndex = 0) -> Episode:
        """Start an episode of that case on a fresh instance, and return it at its first screen."""
        case = self._case(task, seed)
        for _ in range(TRIES):
            # Starting is the costly part, so only a few do that at once.
            async with self._pool.capacity:
                turns = Turns(self._think_seconds)
                await self._places.acquire_on_behalf_of(turns)
                try:
                    numbered = self._start(case, turns)
                    await turns.wait()
                except BaseException:
                    turns.abandon()
                    raise
            if turns.verdict is None:
                return Episode(numbered, turns)
            if turns.verdict.outcome not in UNGRADED:
                break
        assert turns.verdict is not None
        raise PlatformError(f"an episode of {case.case_id} could not be started: {turns.verdict.detail}")

    def _case(self, task: str, seed: SupportsIndex) -> Case:
        if task not in self.tasks:
            self._plan.suite.select([str(task)])
            raise InputError(f"{task!r} is not one of this environment's tasks, which are {', '.join(self.tasks)}")
        try:
            return self._plan.suite.case(task, SETTINGS["seed"].convert(operator.index(seed)))
        except (TypeError, ValueError):
            raise InputError(f"the seed cannot be {seed!r}: give a whole number from 0 to 2**52") from None

    def _start(self, case: Case, turns: Turns) -> Case:
        if error := self._refusal():
            self._places.release_on_behalf_of(turns)
            raise error
        self._open.add(turns)
        self._rollouts.start_soon(self._run, numbered := self._ids.take(case), turns)
        return numbered

    def _refusal(self) -> ReadproofError | None:
        if self._closed:
            return InputError("the environment is closed")
        if full := self._pool.room.lack(self._plan.folder, len(self._open) + 1):
            return PlatformError(full)
        return self._pool.gateway.halt if self._pool.gateway else None

    async def _run(self, case: Case, turns: Turns) -> None:
        verdict: Verdict | None = None
        error = None
        try:
            attempt = self._plan.attempt_after(case, 0)
            verdict = await run_rollout(self._pool, self._plan, case, attempt, turns.choose)
            self._pool.log.info("verdict", case=case.case_id, attempt=attempt, outcome=verdict.outcome)
        except (ReadproofError, OSError) as cause:
            error = PlatformError(f"a verdict could not be written: {describe(cause)}")
        if verdict is None or verdict.outcome in UNGRADED:
            self._ids.give_back(case)
        self._open.remove(turns)
        self._places.release_on_behalf_of(turns)
        turns.end(verdict, error)

    def _close(self) -> None:
        self._closed = True
        for turns in self._open:
            turns.abandon()


@asynccontextmanager
async def open_environment(experiment: Experiment) -> AsyncIterator[Environment]:
    """Open a run whose episodes you drive. Raises `InputError` before anything starts.

    However the block is left, each episode that is still open is read back and gets its verdict.
    """
    experiment = checked(experiment)
    plan = plan_environment(experiment)
    left, error = anyio.Event(), None
    async with task_group() as tasks:
        environment = await tasks.start(_serve, experiment, plan, left)
        try:
            yield environment
        except (Exception, KeyboardInterrupt, SystemExit) as raised:  # noqa: BLE001 - raised below
            # The task group would hand it to the caller inside an exception group.
            error = raised
        finally:
            left.set()
    if error:
        raise error


async def _serve(
    experiment: Experiment, plan: Plan, left: anyio.Event, *, task_status: TaskStatus[Environment]
) -> None:
    """A task of its own, so that cancelling the caller does not end the workers before the last stores are read."""
    gateway = gateway_spec(experiment, plan.model) if plan.model else None
    with anyio.CancelScope() as scope:
        async with open_session(experiment, plan, claim(plan), left, gateway, cases=MAX_CASES) as pool:
            await pool.rewards.tell(OpenRun(plan.address))
            async with task_group() as rollouts:
                environment = Environment(experiment, plan, pool, rollouts)
                scope.shield = True
                task_status.started(environment)
                await left.wait()
                environment._close()
            await pool.finish_watching()
            await pool.rewards.tell(CloseRun(plan.address))
            for warning in pool.warnings:
                logging.getLogger("readproof").warning(warning)
