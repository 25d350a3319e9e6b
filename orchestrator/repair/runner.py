"""Trying scripts on fresh copies of the app, within the limits on rollouts and money."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import anyio
from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.errors import InputError, ReadproofError
from readproof.journal.screen import Screen
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.repair import advice
from readproof.orchestrator.repair.patches import BrokenStep
from readproof.orchestrator.repair.proposal import script_text
from readproof.orchestrator.repair.record import RepairFolder, TriedPatch
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.results import Halted, RolloutResult, read_results
from readproof.orchestrator.runner.run import run_on
from readproof.orchestrator.search.propose.evidence import store_shows
from readproof.workers.agents.replay import Script, ScriptStep

MAX_ROLLOUTS = 300


@dataclass
class ScriptRunner:
    """`rollouts` includes those that a resume finds on disk, so that the same command gives the same result."""

    experiment: Experiment
    base: Plan
    fleet: WorkerPool
    stop: anyio.Event
    rollouts: int = 0

    @property
    def folder(self) -> RepairFolder:
        return RepairFolder(self.base.folder.path)

    async def run_all(self, scripts: Mapping[str, Script]) -> tuple[str, list[RolloutResult]]:
        """On the first seed, and on those that confirm."""
        return await self.run(scripts, self.experiment.seed, 1 + self.experiment.confirm)

    async def run(self, scripts: Mapping[str, Script], seed: int, cases: int) -> tuple[str, list[RolloutResult]]:
        """The run's id, and its trials."""
        limit = self.experiment.max_rollouts or MAX_ROLLOUTS
        if self.rollouts + cases * len(scripts) > limit:
            raise Halted("rollouts", f"the limit of {limit} rollouts is reached (--max-rollouts)")
        # As a file, so that the command which reruns one of these rollouts can name it.
        file = self.folder.scripts / f"{digest_value(scripts)[:12]}.toml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(script_text(scripts), encoding="utf-8")
        run_id = f"{file.stem}-s{seed}x{cases}"
        settings = {"runs": str(self.folder.runs), "run_id": run_id, "tasks": tuple(scripts), "seed": seed}
        plan = make_plan(
            replace(self.experiment, cases=cases, script=str(file.absolute()), **settings), self.base.suite
        )
        self.rollouts += plan.meta.cases
        schedule = await run_on(self.fleet, plan, lambda progress: None, self.stop)
        if schedule.ended_early:
            raise Halted("fault", schedule.ended_early)
        return run_id, read_results(plan.folder)


@dataclass
class PatchRunner:
    """`places` has, for each task that a bridge changes, the index of its halted step.

    `excused` are the cases that failed for another reason. `confirmed` are the trials of the last confirmation.
    """

    stage: ScriptRunner
    gap: BrokenStep
    halted: RolloutResult
    places: Mapping[str, int]
    excused: set[tuple[str, int]]
    model: Model | None
    on_tried: Callable[[TriedPatch], None]
    tried: list[TriedPatch] = field(default_factory=list)
    confirmed: list[RolloutResult] = field(default_factory=list)

    async def attempt(self, bridge: Script) -> RolloutResult:
        run_id, trials = await self.stage.run(self._bridged(bridge, [self.gap.task]), self.halted.seed, 1)
        self._note(bridge, "attempt", run_id, trials)
        return trials[0]

    async def confirm(self, bridge: Script) -> bool:
        scripts = self._bridged(bridge, list(self.places))
        try:
            run_id, trials = await self.stage.run_all(scripts)
        except InputError as error:
            # Such as a parameter that another task does not have.
            self.tried.append(TriedPatch(bridge, "confirmation", "", 0, 0, "", str(error)))
            return False
        self.confirmed = trials
        counted = [trial for trial in trials if trial.harmful or (trial.task, trial.seed) not in self.excused]
        self._note(bridge, "confirmation", run_id, counted)
        return all(trial.right for trial in counted)

    async def choose(self, bridge: Script, screen: Screen, steps: Sequence[ScriptStep]) -> list[ScriptStep] | None:
        if self.model is None or (gateway := self.stage.fleet.gateway) is None:
            return None
        question, folder = advice.question(self.gap, self.halted.instruction, bridge, screen, steps), self.stage.folder
        if (reply := question.kept_reply(folder.replies)) is None:
            try:
                reply = await question.ask(gateway, self.model, self.halted.sensitive, folder.replies)
            except ReadproofError as error:
                raise Halted("fault", str(error)) from None
        if (chosen := advice.choices(reply, steps)) is None:
            gateway.notes["replies that chose no step on the screen, so that all of them were tried"] += 1
        return chosen

    def _bridged(self, bridge: Script, tasks: Sequence[str]) -> dict[str, Script]:
        parts = {task: (self.stage.base.agent.scripts[task], self.places[task]) for task in tasks}
        return {task: (*script[:index], *bridge, *script[index + 1 :]) for task, (script, index) in parts.items()}

    def _note(
        self, bridge: Script, stage: Literal["attempt", "confirmation"], run_id: str, trials: list[RolloutResult]
    ) -> None:
        shown = min(trials, key=lambda trial: trial.merit)
        right, evidence = sum(trial.right for trial in trials), f"{shown.task}@{shown.seed}: {store_shows(shown)}"
        self.tried.append(TriedPatch(bridge, stage, run_id, right, len(trials), shown.outcome, evidence))
        self.on_tried(self.tried[-1])
