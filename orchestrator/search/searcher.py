"""A search from start to end: explore on training seeds, fix the winner, then confirm it on held-out ones."""

import math
from collections.abc import Callable
from functools import partial

import anyio
from msgspec import Struct

from readproof.common.concurrency import gather
from readproof.common.files import read_json, save
from readproof.journal.outcomes import UNGRADED
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.runner.results import Halted
from readproof.orchestrator.search import budget
from readproof.orchestrator.search.evaluator import Evaluator, open_evaluator
from readproof.orchestrator.search.explore import Explorer, Method
from readproof.orchestrator.search.output.folder import (
    ExplorationResult,
    HeldOutPlan,
    HeldOutResult,
    ScoredCandidate,
    SearchSummary,
)
from readproof.orchestrator.search.output.results import conclusion, count_rollouts, slug, write_results
from readproof.orchestrator.search.plan import plan_search
from readproof.orchestrator.search.propose.library import add_lesson
from readproof.orchestrator.search.propose.proposers import ModelProposer, ScriptedProposer
from readproof.orchestrator.search.select.confirm import FEWEST_PAIRS, confirm, pairs_needed
from readproof.orchestrator.search.select.pool import Batch, Scores
from readproof.orchestrator.search.select.selector import ModelSelector
from readproof.orchestrator.search.shares import EXPLORING_SHARE
from readproof.scorer.analysis.gate import GateThresholds


class SearchProgress(Struct, frozen=True):
    """`rollouts` and `spent_usd` are with those of earlier starts. `warnings` are about its settings."""

    search_id: str
    phase: str
    rollouts: int
    spent_usd: float | None
    warnings: tuple[str, ...] = ()


async def run_search(
    experiment: Experiment,
    *,
    on_progress: Callable[[SearchProgress], None] | None = None,
    stop: anyio.Event | None = None,
) -> SearchSummary:
    """Search for a better harness, or resume that search. Errors, `stop` and cancelling are as for `run`."""
    async with open_evaluator(plan_search(experiment), stop) as lab:
        return await Search(lab, on_progress).run()


class Search:
    def __init__(self, lab: Evaluator, on_progress: Callable[[SearchProgress], None] | None = None) -> None:
        self._lab = lab
        self._experiment = experiment = lab.plan.experiment
        self._folder = lab.plan.folder
        self._on_progress = on_progress or (lambda progress: None)
        self._phase = ""
        self._ungraded = 0
        self._earlier_rollouts = count_rollouts(self._folder)
        self._plan_warnings = tuple(lab.plan.warnings)
        self._explorers: list[Explorer] = []
        lab.on_verdict = self._report
        readback, size = experiment.evidence == "readback", experiment.evidence_size
        # Which edit was kept tells of the store too, if rewards chose it.
        learnt_from = "readback" if readback or experiment.select == "reward" else "screen"
        self._method = Method(
            proposer=ModelProposer(lab.ask, size) if experiment.proposer == "model" else ScriptedProposer(),
            selector=ModelSelector(lab.ask, size, readback=readback) if experiment.select == "model" else None,
            sequential=experiment.mode == "sequential",
            k=experiment.k,
            rounds=experiment.rounds or 1,
            readback=readback,
            as_published=experiment.as_published,
            lessons=list(lab.setup.lessons),
            most_rollouts=lab.plan.exploring_rollouts,
            on_lesson=lambda label, lesson: add_lesson(
                self._folder.library, f"{lab.plan.id}/{label}", learnt_from, str(experiment.proposer), lesson
            ),
            on_phase=self._report,
        )

    async def run(self) -> SearchSummary:
        explored, results = None, []
        try:
            explored = await self.explored()
            results = await gather(partial(self._confirm, contest) for contest in explored.contests)
            ended_early = explored.ended if explored.cut_short else None
            if self._ungraded:
                ended_early = f"platform errors are left in {self._ungraded} held-out cases"
        except Halted as halt:
            ended_early = str(halt)
        return write_results(self._lab, explored, self._scored(), results, ended_early, self.warnings)

    @property
    def warnings(self) -> tuple[str, ...]:
        unusable = self._method.selector.unusable if self._method.selector else 0
        return (*[f"selections whose reply named no candidate: {unusable}"] * bool(unusable), *self._plan_warnings)

    async def explored(self) -> ExplorationResult:
        """The winners, which are found once and then stay fixed."""
        if not self._folder.explored.exists():
            save(self._folder.explored, await self._explore())
        return read_json(self._folder.explored, ExplorationResult)

    async def _explore(self) -> ExplorationResult:
        lab, experiment = self._lab, self._experiment
        groups = [(task,) for task in lab.tasks] if experiment.as_published else [lab.tasks]
        for tasks in groups:
            prefix = f"{slug(tasks[0])}-" if len(groups) > 1 else ""
            first = Batch(tasks, experiment.seed, experiment.repeats)
            self._explorers.append(Explorer(lab, self._method, lab.base, first, prefix))
        budget.set_aside(lab)
        cut_short = False
        try:
            # In order, so that each task's lesson is there for the next.
            ended = [await explorer.run() for explorer in self._explorers][-1]
        except Halted as halt:
            if halt.kind in ("stop", "fault"):
                raise
            # A limit on rollouts is a part of the method: a higher one is another search.
            ended, cut_short = f"the {halt.kind} for exploring ran out", halt.kind != "rollouts"
            if experiment.as_published:
                raise Halted(halt.kind, f"{ended} before every task was searched") from None
            if cut_short and all(explorer.leader is explorer.base for explorer in self._explorers):
                share = f"{EXPLORING_SHARE:.0%}"
                why = f"{ended} before any candidate had beaten the base; it may use {share} of the limit"
                raise Halted(halt.kind, why) from None
        finally:
            lab.allow(money=1, time=1)
        room = budget.affordable_rollouts(lab, count_rollouts(self._folder)) / 2 / len(groups)
        return ExplorationResult(1, [self._contest(e, room) for e in self._explorers], self._scored(), ended, cut_short)

    def _contest(self, explorer: Explorer, affordable_pairs: float) -> HeldOutPlan:
        pool, tasks = explorer.pool, explorer.pool.stages[0].tasks
        wanted = FEWEST_PAIRS
        if self._experiment.as_published:
            wanted = GateThresholds().min_pairs
        elif explorer.leader.harness != explorer.base.harness:
            wanted = pairs_needed(pool.trials(explorer.base), pool.trials(explorer.leader))
        repeats = math.ceil(
            max(GateThresholds().min_pairs, min(wanted, affordable_pairs - len(tasks) + 1)) / len(tasks)
        )
        if limit := self._experiment.max_rollouts:
            repeats = min(repeats, int(limit - self._method.most_rollouts + pool.room) // (2 * len(tasks)))
        return HeldOutPlan(tasks, explorer.leader, self._experiment.held_out or repeats)

    async def _confirm(self, contest: HeldOutPlan) -> HeldOutResult:
        lab, winner = self._lab, contest.winner
        batch = Batch(contest.tasks, lab.setup.held_out_seed, contest.repeats)
        stem = lab.plan.id if contest.tasks == lab.tasks else f"{lab.plan.id}-{slug(contest.tasks[0])}"
        runs = {f"{stem}-base": (lab.base, lab.plan.experiment.harness)}
        if winner.harness != lab.base:
            runs[f"{stem}-final"] = (winner.harness, winner.label)
        self._report(f"measuring {winner.label} on held-out cases")
        place = self._folder.path.parent
        trials = await gather(partial(lab.run, h, batch, place, run, label) for run, (h, label) in runs.items())
        self._ungraded += sum(trial.outcome in UNGRADED for run in trials for trial in run)
        evidence = confirm(trials[0], trials[-1])
        # As published there is no acceptance test: whatever was selected is adopted.
        adopted = len(runs) == 2 and (self._experiment.as_published or not evidence.why)
        words = conclusion(winner.label if len(runs) == 2 else None, evidence, adopted=adopted)
        names = list(runs)
        return HeldOutResult(
            contest.tasks, winner.label, adopted, names[0], names[-1], evidence.right, evidence.harm, words
        )

    def _scored(self) -> list[ScoredCandidate]:
        pools = (explorer.pool for explorer in self._explorers)
        return [
            ScoredCandidate(candidate, Scores.of(pool.trials(candidate)))
            for pool in pools
            for candidate in pool.candidates
        ]

    def _report(self, phase: str | None = None) -> None:
        self._phase = phase or self._phase
        spent = None if self._lab.spent is None else float(self._lab.spent)
        rollouts = self._earlier_rollouts + self._lab.rolled
        self._on_progress(SearchProgress(self._lab.plan.id, self._phase, rollouts, spent, self._plan_warnings))
