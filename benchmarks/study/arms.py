"""The four arms: each makes a harness for every task, and all are then scored on the same fresh cases."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from functools import partial
from pathlib import Path

import anyio
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.concurrency import gather
from readproof.journal.harness import Harness
from readproof.journal.ledger import read_ledger
from readproof.orchestrator import Experiment, InputError, PlatformError
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.context import SearchContext, open_search
from readproof.orchestrator.search.output.folder import SearchFolder
from readproof.orchestrator.search.plan import plan_search
from readproof.orchestrator.search.searcher import Search
from readproof.orchestrator.search.select.candidates import Batch

NAMES = {
    "base": "the base harness",
    "screens": "Harness² as published",
    "readback": "Harness² with read-back",
    "default": "readproof's default",
}
# Above every training seed, and every seed that a search holds out for itself.
FRESH_SEED = 10**12
_SEEDS_APART = 10**5


class Made(Struct, frozen=True):
    """What one search made, and what it took."""

    harnesses: dict[str, Harness]
    rollouts: int = 0
    spent: float = 0
    warnings: tuple[str, ...] = ()


class Scored(Struct, frozen=True):
    """What one search made, with its results on the fresh cases."""

    made: Made
    results: list[RolloutResult]


@dataclass(frozen=True)
class Study:
    """A comparison of the arms. `max_spend` is for the whole study, and `max_rollouts` for each search."""

    experiment: Experiment
    fresh: int

    @property
    def tasks(self) -> tuple[str, ...]:
        return load_suite(self.experiment).select(self.experiment.tasks)

    @property
    def published_k(self) -> int:
        """As published, a search makes 4k rollouts of each task, so k is how it is given the same budget."""
        k = self.experiment.max_rollouts // (4 * len(self.tasks))
        if not 2 <= k <= 16:
            raise InputError(f"--max-rollouts gives the published arms k = {k}; give 8 to 64 rollouts for each task")
        return k

    def settings(self, arm: str, number: int) -> Experiment:
        """Each arm has a journal of its own, so that no lesson passes from one to another."""
        published = {"as_published": True, "k": self.published_k, "select": "model", "max_rollouts": None}
        unused = ("proposer_model", "proposer_price", "proposer_base_url", "max_rollouts")
        changes = {
            "screens": published | {"evidence": "screen"},
            "readback": published | {"evidence": "readback"},
            "default": {},
            "scores": dict.fromkeys(unused) | {"proposer": "scripted"},
        }
        runs = Path(self.experiment.runs, str(number), arm)
        seeds = {"seed": number * _SEEDS_APART, "slip_seed": number}
        return replace(self.experiment, runs=str(runs), run_id=f"{arm}-{number}", **seeds, **changes[arm])

    async def search(self, arm: str, number: int, stop: anyio.Event) -> Made:
        async with self._open(arm, number, stop) as context:
            search, plan = Search(context), context.plan
            if arm != "default":
                # What was selected is adopted, so the search's own held-out runs would decide nothing.
                harnesses = {found.tasks[0]: found.winner.harness for found in (await search.explore()).contests}
                return Made(harnesses, plan.folder.count_rollouts(), context.budget.spent_usd, search.warnings)
            summary = await search.run()
            if not summary.results:
                raise PlatformError(summary.ended_early)
            harnesses, warnings = dict.fromkeys(plan.tasks, Harness.read(plan.folder.path / "best")), summary.warnings
            if summary.ended_early:
                warnings += (f"search {summary.search_id} ended early: {summary.ended_early}",)
            return Made(harnesses, summary.rollouts, summary.spent_usd, warnings)

    async def score(self, made: dict[str, Made], number: int, stop: anyio.Event) -> dict[str, Scored]:
        """An arm that kept the base for a task shares the base's rollouts of it."""
        scored = {}
        async with self._open("scores", number, stop) as context:
            tasks, evaluate = context.plan.tasks, context.evaluator.evaluate
            seed = FRESH_SEED + number * _SEEDS_APART
            batches = {task: Batch((task,), seed, self.fresh, "held-out") for task in tasks}
            for arm, one in ({"base": Made(dict.fromkeys(tasks, context.plan.base.harness))} | made).items():
                runs = await gather(partial(evaluate, one.harnesses[task], batches[task]) for task in tasks)
                scored[arm] = Scored(one, [result for run in runs for result in run])
        return scored

    def spent(self, but: Path | None = None) -> Decimal:
        ledgers = Path(self.experiment.runs).glob("*/*/*/ledger.jsonl")
        return sum((read_ledger(ledger).spent for ledger in ledgers if ledger != but), Decimal(0))

    @asynccontextmanager
    async def _open(self, arm: str, number: int, stop: anyio.Event) -> AsyncIterator[SearchContext]:
        """One search is open at a time, and its cap is what all the others have left of the study's."""
        experiment = self.settings(arm, number)
        own = SearchFolder(Path(experiment.runs, experiment.run_id)).ledger
        left = max(Decimal(0), self.experiment.max_spend - self.spent(but=own))
        capped = replace(experiment, max_spend=left.quantize(Decimal("0.000001"), ROUND_DOWN))
        async with open_search(plan_search(capped, proposes=arm != "scores"), stop) as context:
            yield context
