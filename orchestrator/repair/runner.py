"""Running scripts and patches on fresh instances of the app, and retracing how far each one got."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.journal.case import Scalar
from readproof.journal.screen import Screen
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.repair.moves import BrokenStep, chosen_steps, next_step_question
from readproof.orchestrator.repair.proposal import script_text
from readproof.orchestrator.repair.record import RepairFolder, TriedPatch
from readproof.orchestrator.runner.budget import Budget, Halted
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.questions import ModelClient
from readproof.orchestrator.runner.results import RolloutResult, read_results
from readproof.orchestrator.runner.schedule import run_schedule
from readproof.workers.agents.replay import Script, ScriptCursor, ScriptHalt, ScriptStep, filled


@dataclass(frozen=True)
class ScriptRunner:
    """The runner of a repair's rollouts: it makes each set of scripts an ordinary run on one pool of workers."""

    experiment: Experiment
    base: Plan
    pool: WorkerPool
    budget: Budget

    async def run(self, scripts: Mapping[str, Script], seed: int, cases: int) -> tuple[str, list[RolloutResult]]:
        """Run each task's script on `cases` seeds. Returns the run's id and its results, or raises `Halted`."""
        folder = RepairFolder(self.base.folder.path)
        # As a file, so that the command which reruns one of these rollouts can name it.
        file = folder.scripts / f"{digest_value(scripts)[:12]}.toml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(script_text(scripts), encoding="utf-8")
        run_id = f"{file.stem}-s{seed}x{cases}"
        settings = {"runs": str(folder.runs), "run_id": run_id, "tasks": tuple(scripts), "seed": seed, "cases": cases}
        plan = make_plan(replace(self.experiment, script=str(file.absolute()), **settings), self.base.suite)
        self.budget.take_rollouts(plan.meta.cases)
        with claim(plan):
            schedule = await run_schedule(self.pool, plan, lambda progress: None, self.budget)
        if schedule.ended_early:
            raise Halted("fault", schedule.ended_early)
        return run_id, read_results(plan.folder)


@dataclass
class PatchTester:
    """The tester of patches for one broken step, which lists those that it has tried. A limit raises `Halted`."""

    runner: ScriptRunner
    client: ModelClient
    broken: BrokenStep
    places: Mapping[str, int]  # For each task that a patch changes, the index of its halted step.
    excused: set[tuple[str, int]]  # The cases that had failed for another reason.
    on_tried: Callable[[TriedPatch], None]
    tried: list[TriedPatch] = field(default_factory=list)
    confirmed: list[RolloutResult] = field(default_factory=list)  # The results of the last confirmation.

    async def attempt(self, patch: Script) -> RolloutResult:
        """Run the patched script on the case that halted."""
        halted = self.broken.rollout
        run_id, results = await self.runner.run(self._scripts(patch, [halted.task]), halted.seed, 1)
        self._record(patch, "attempt", run_id, results)
        return results[0]

    async def confirm(self, patch: Script) -> bool:
        """Whether the patched script also passes on other seeds and tasks."""
        experiment, scripts = self.runner.experiment, self._scripts(patch, list(self.places))
        try:
            run_id, self.confirmed = await self.runner.run(scripts, experiment.seed, 1 + experiment.confirm)
        except InputError as error:
            # Such as a parameter that another task does not have.
            self.tried.append(TriedPatch(patch, "confirmation", "", 0, 0, "", str(error)))
            return False
        counted = [one for one in self.confirmed if one.harmful or (one.task, one.seed) not in self.excused]
        self._record(patch, "confirmation", run_id, counted)
        return all(result.right for result in counted)

    async def choose(self, patch: Script, screen: Screen, steps: Sequence[ScriptStep]) -> list[ScriptStep] | None:
        """The steps that a model finds worth trying next, best first. None if there is no model or no usable reply."""
        if self.client.gateway is None:
            return None
        reply = await self.client.ask(next_step_question(self.broken, patch, screen, steps))
        if (chosen := chosen_steps(reply, steps)) is None:
            self.client.gateway.notes["replies that chose no step on the screen, so that all of them were tried"] += 1
        return chosen

    def _scripts(self, patch: Script, tasks: Sequence[str]) -> dict[str, Script]:
        return {task: patched(self.runner.base.agent.scripts[task], self.places[task], patch) for task in tasks}

    def _record(
        self, patch: Script, stage: Literal["attempt", "confirmation"], run_id: str, results: list[RolloutResult]
    ) -> None:
        worst = min(results, key=lambda result: result.score)
        right, evidence = sum(result.right for result in results), f"{worst.task}@{worst.seed}: {worst.store_shows}"
        self.tried.append(TriedPatch(patch, stage, run_id, right, len(results), worst.outcome, evidence))
        self.on_tried(self.tried[-1])


def patched(script: Script, index: int, patch: Script) -> Script:
    return (*script[:index], *patch, *script[index + 1 :])


def retrace(script: Script, parameters: Mapping[str, Scalar], result: RolloutResult) -> tuple[list[int], int | None]:
    """The number of the script's step that each recorded step carried out (0 for none), and the one it halted at."""
    cursor = ScriptCursor(filled(script, parameters, "a step"))
    numbers: list[int] = []
    for step in result.steps:
        try:
            acted = cursor.advance(step.screen) is not None and not cursor.searching
        except ScriptHalt as halt:
            return [*numbers, 0], halt.step_number
        numbers.append(cursor.steps_done if acted else 0)
    return numbers, None
