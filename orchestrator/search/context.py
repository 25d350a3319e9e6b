"""Starting the parts that a search runs on. The adapters for other optimisers use the same parts."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec import Struct

from readproof.common.files import read_json
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.runner.budget import Budget
from readproof.orchestrator.runner.plan import MAX_CASES
from readproof.orchestrator.runner.questions import Ask, ModelClient
from readproof.orchestrator.runner.schedule import Progress
from readproof.orchestrator.runner.session import open_session
from readproof.orchestrator.search.evaluator import Evaluator
from readproof.orchestrator.search.output.folder import SearchSetup
from readproof.orchestrator.search.plan import SearchPlan, claim_search, plan_search, proposer_program
from readproof.orchestrator.search.propose.command import CommandProposer


class SearchProgress(Struct, frozen=True):
    """How far a search has got. The figures include earlier starts, and `warnings` are about its settings."""

    search_id: str
    phase: str
    rollouts: int
    spent_usd: float | None
    warnings: tuple[str, ...] = ()


OnSearchProgress = Callable[[SearchProgress], None]


class ProgressReporter:
    """The counter of a search's rollouts, which tells the caller of each one and of each new phase."""

    def __init__(self, plan: SearchPlan, budget: Budget, on_progress: OnSearchProgress | None) -> None:
        self.since_start = 0
        self._earlier = plan.folder.count_rollouts()
        self._id, self._warnings = plan.id, tuple(plan.warnings)
        self._budget = budget
        self._on_progress = on_progress
        self._phase = ""

    def count(self, progress: Progress) -> None:
        if progress.verdict:
            self.since_start += 1
            self.report(self._phase)

    def report(self, phase: str) -> None:
        self._phase, rollouts = phase, self._earlier + self.since_start
        if self._on_progress:
            self._on_progress(SearchProgress(self._id, phase, rollouts, self._budget.spent_usd, self._warnings))


@dataclass(frozen=True)
class SearchContext:
    """The parts of a search that has started. `ask` puts a question to the model that proposes and selects."""

    plan: SearchPlan
    setup: SearchSetup
    budget: Budget
    workers: WorkerPool
    evaluator: Evaluator
    ask: Ask
    progress: ProgressReporter
    # The proposer, if that is a program of the user's.
    program: CommandProposer | None


@asynccontextmanager
async def open_search(
    plan: SearchPlan, stop: anyio.Event | None = None, on_progress: OnSearchProgress | None = None
) -> AsyncIterator[SearchContext]:
    experiment, stop = plan.experiment, stop or anyio.Event()
    program, warning = await proposer_program(plan) if experiment.proposer == "command" else (None, None)
    if warning:
        logging.getLogger("readproof").warning("%s.", warning)
    # A search runs many batches at once, so it can keep any number of workers busy.
    async with open_session(
        experiment, plan.base, claim_search(plan), stop, plan.gateway_config, cases=MAX_CASES
    ) as pool:
        budget = Budget(stop, pool.gateway, experiment.max_hours, experiment.max_rollouts)
        progress = ProgressReporter(plan, budget, on_progress)
        client = ModelClient(pool.gateway, plan.model, plan.folder.replies, budget)
        evaluator = Evaluator(plan, pool, budget, progress.count)
        setup = read_json(plan.folder.setup, SearchSetup)
        by_program = CommandProposer(program, client, experiment.evidence_size) if program else None
        yield SearchContext(plan, setup, budget, pool, evaluator, client.ask, progress, by_program)


@contextmanager
def blocking_search(experiment: Experiment) -> Iterator[tuple[BlockingPortal, SearchContext]]:
    """For synchronous code, which can use `portal.call(search.evaluator.evaluate, harness, batch)` from any thread."""
    plan, failure = plan_search(experiment, proposes=False), None
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(open_search(plan)) as search:
        try:
            yield portal, search
        except BaseException as error:  # noqa: BLE001 - raised below, as itself and not inside a task group's wrapper
            failure = error
    if failure:
        raise failure
