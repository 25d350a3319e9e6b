"""A search from start to end: explore on training cases, fix the winner, then confirm it on held-out cases."""

from functools import partial

import anyio

from readproof.common.concurrency import gather
from readproof.common.files import read_json, save
from readproof.journal.outcomes import UNGRADED
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.runner.questions import reusing_first_format
from readproof.orchestrator.search.context import OnSearchProgress, SearchContext, open_search
from readproof.orchestrator.search.explore import Explorer
from readproof.orchestrator.search.output.folder import (
    ExplorationResult,
    HeldOutPlan,
    HeldOutResult,
    ScoredCandidate,
    SearchSummary,
    slug,
)
from readproof.orchestrator.search.plan import plan_search, scripted_proposer
from readproof.orchestrator.search.propose.evidence import Candidate
from readproof.orchestrator.search.propose.library import Lesson, Subject, add_lesson
from readproof.orchestrator.search.propose.proposers import ModelProposer
from readproof.orchestrator.search.select.candidates import Batch, CandidateSet, Scores
from readproof.orchestrator.search.select.choose import ModelSelector
from readproof.orchestrator.search.select.confirm import confirm


async def run_search(
    experiment: Experiment, *, on_progress: OnSearchProgress | None = None, stop: anyio.Event | None = None
) -> SearchSummary:
    """Search for a better harness, or resume that search. Errors, `stop` and cancelling are as for `run`."""
    async with open_search(plan_search(experiment), stop, on_progress) as context:
        return await Search(context).run()


class Search:
    """One search for a better harness. A resume goes through the same steps, and finds their results on disk."""

    def __init__(self, context: SearchContext) -> None:
        self._context = context
        self._plan = plan = context.plan
        self._ungraded_held_out = 0
        self._lessons = list(context.setup.lessons)
        self._ask = reusing_first_format(context.ask, plan.folder.replies)
        self._selector = None
        if plan.experiment.select == "model":
            readback = plan.experiment.evidence == "readback"
            self._selector = ModelSelector(self._ask, plan.experiment.evidence_size, readback)
        groups = [(task,) for task in plan.tasks] if plan.method.searches_each_task else [plan.tasks]
        self._explorers = [self._new_explorer(tasks) for tasks in groups]

    async def run(self) -> SearchSummary:
        explored, results = None, []
        try:
            explored = await self.explore()
            results = await gather(partial(self._confirm, held_out) for held_out in explored.contests)
            ended_early = explored.ended if explored.cut_short else None
            if self._ungraded_held_out:
                ended_early = f"platform errors are left in {self._ungraded_held_out} held-out cases"
        except Halted as halt:
            ended_early = str(halt)
        return self._save_results(explored, results, ended_early)

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = list(self._context.workers.warnings)
        if self._selector and self._selector.unusable:
            warnings.append(f"selections whose reply named no candidate: {self._selector.unusable}")
        return (*warnings, *self._plan.warnings)

    async def explore(self) -> ExplorationResult:
        """The winners, which are found once and then stay fixed."""
        folder = self._plan.folder
        if not folder.explored.exists():
            ended, cut_short = await self._run_explorers()
            save(folder.explored, ExplorationResult(1, self._plan_held_out(), self._scored(), ended, cut_short))
        return read_json(folder.explored, ExplorationResult)

    async def _run_explorers(self) -> tuple[str, bool]:
        """Returns why exploring ended, and whether a higher limit would have let it go on."""
        plan = self._plan
        with self._context.budget.exploring(plan.exploring_rollouts, plan.base.model):
            # One after another, so that each task's lesson is there for the next.
            for explorer in self._explorers:
                try:
                    ended = await plan.method.explore(explorer)
                except Halted as halt:
                    if halt.kind in ("stop", "fault"):
                        raise
                    ended = f"the {halt.kind} for exploring ran out"
                    if why := plan.method.why_no_winner(explorer, halt):
                        raise Halted(halt.kind, f"{ended} {why}") from None
                    # A limit on rollouts is a part of the method: with a higher one it would be another search.
                    return ended, halt.kind != "rollouts"
        return ended, False

    def _plan_held_out(self) -> list[HeldOutPlan]:
        plan, budget, timed = self._plan, self._context.budget, self._context.progress.since_start
        paid_for = plan.folder.count_rollouts()
        if self._context.setup.format == 1:
            # It may have paid for rollouts that today's method did not ask for.
            budget.rollouts_used = max(budget.rollouts_used, int(min(paid_for, plan.exploring_rollouts)))
        affordable = budget.affordable_rollouts(plan.base.model, plan.folder.ledger, paid_for, timed)
        fixed, seeds = plan.experiment.held_out, plan.method.held_out_seeds
        return [HeldOutPlan(one.pool.tasks, one.leader, fixed or seeds(one, affordable)) for one in self._explorers]

    async def _confirm(self, held_out: HeldOutPlan) -> HeldOutResult:
        """Run the base and the winner on the same held-out cases, and compare them."""
        plan, winner, tasks = self._plan, held_out.winner, held_out.tasks
        batch = Batch(tasks, self._context.setup.held_out_seed, held_out.repeats, "held-out")
        stem, changed = f"{plan.id}-{self._prefix(tasks)}", winner.harness != plan.base.harness
        runs = {f"{stem}base": Candidate(plan.experiment.harness, plan.base.harness)}
        if changed:
            runs[f"{stem}final"] = winner
        self._context.progress.report(f"measuring {winner.label} on held-out cases")
        run_batch, place = self._context.evaluator.run, plan.folder.path.parent
        results = await gather(partial(run_batch, c.harness, batch, place / run, c.label) for run, c in runs.items())
        self._ungraded_held_out += sum(result.outcome in UNGRADED for run in results for result in run)
        test, names = confirm(results[0], results[-1]), list(runs)
        adopted = changed and not (plan.method.tests_winner and test.why)
        words = test.conclusion(winner.label if changed else None, adopted=adopted)
        return HeldOutResult(tasks, winner.label, adopted, names[0], names[-1], test.right, test.harm, words)

    def _save_results(
        self, explored: ExplorationResult | None, results: list[HeldOutResult], ended_early: str | None
    ) -> SearchSummary:
        folder, candidates = self._plan.folder, explored.candidates if explored else self._scored()
        for scored in candidates:
            scored.candidate.harness.write(folder.path / "candidates" / scored.candidate.label)
        winners = [held_out.winner.harness for held_out in explored.contests] if explored else []
        folder.save_best(self._plan.base.harness, results, winners)
        summary = SearchSummary(
            search_id=self._plan.id,
            adopted=any(result.adopted for result in results),
            base_run=results[0].base_run if results else None,
            final_run=results[0].final_run if results else None,
            conclusion=_conclusion(results, ended_early),
            exploration=explored.ended if explored else "unfinished",
            ended_early=ended_early,
            results=results,
            candidates=[scored.lineage() for scored in candidates],
            settings=self._context.setup.settings,
            rollouts=folder.count_rollouts({run for result in results for run in (result.base_run, result.final_run)}),
            spent_usd=self._context.budget.spent_usd,
            warnings=self.warnings,
        )
        save(folder.summary, summary)
        return summary

    def _new_explorer(self, tasks: tuple[str, ...]) -> Explorer:
        context, plan, experiment, prefix = self._context, self._plan, self._plan.experiment, self._prefix(tasks)
        base, first = Candidate(f"{prefix}base", plan.base.harness), Batch(tasks, experiment.seed, experiment.repeats)
        evaluate, dedupe = context.evaluator.evaluate, plan.method.dedupes_candidates
        by_model = ModelProposer(self._ask, experiment.evidence_size) if experiment.proposer == "model" else None
        return Explorer(
            experiment=experiment,
            pool=CandidateSet(base, first, evaluate, context.budget, dedupe=dedupe),
            proposer=context.program or by_model or scripted_proposer(plan.base.suite),
            selector=self._selector,
            lessons=self._lessons,
            prefix=prefix,
            on_lesson=self._save_lesson,
            on_phase=context.progress.report,
            probed_every_task=context.setup.format == 1,
        )

    def _prefix(self, tasks: tuple[str, ...]) -> str:
        """What sets apart the names of one task's candidates and runs, where each task is searched by itself."""
        return "" if tasks == self._plan.tasks else f"{slug(tasks[0])}-"

    def _save_lesson(self, label: str, lesson: Lesson) -> None:
        plan, experiment = self._plan, self._plan.experiment
        # If rewards chose the edit that was kept, then that choice tells of the store too.
        evidence = "readback" if experiment.evidence == "readback" or experiment.select == "reward" else "screen"
        source, subject = f"{plan.id}/{label}", Subject.of(plan.settings)
        add_lesson(plan.folder.library, source, evidence, str(experiment.proposer), lesson, subject)

    def _scored(self) -> list[ScoredCandidate]:
        pools = (explorer.pool for explorer in self._explorers)
        return [
            ScoredCandidate(one, Scores.of(pool.results(one)), pool.changes_from_parent(one))
            for pool in pools
            for one in pool.candidates
        ]


def _conclusion(results: list[HeldOutResult], ended_early: str | None) -> str:
    if len(results) > 1:
        adopted = sum(result.adopted for result in results)
        return f"A harness of its own was adopted for {adopted} of {len(results)} tasks."
    return results[0].conclusion if results else f"No conclusion, and no winner is named: {ended_early}."
