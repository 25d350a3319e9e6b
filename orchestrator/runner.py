"""A run from start to end."""

from pathlib import Path

import anyio
from msgspec import Struct

from readproof.mockmed.tasks import MockMed
from readproof.orchestrator.claim import claim
from readproof.orchestrator.experiment import Experiment, checked
from readproof.orchestrator.fleet import Fleet, FleetSpec, open_fleet
from readproof.orchestrator.logs import open_log
from readproof.orchestrator.plan import Plan, make_plan
from readproof.orchestrator.progress import OnProgress
from readproof.orchestrator.schedule import Schedule
from readproof.scorer.reward.protocol import OpenRun


class RunResult(Struct, frozen=True):
    """`ended_early` is None when every planned case was graded, and otherwise says why not."""

    run_id: str
    path: Path
    planned: int
    graded: int
    outcomes: dict[str, int]
    ended_early: str | None
    leaks: tuple[str, ...]


async def run(
    experiment: Experiment, *, on_progress: OnProgress | None = None, stop: anyio.Event | None = None
) -> RunResult:
    """Run an experiment, or resume it. Raises `InputError` before any rollout starts.

    Setting `stop` lets the rollouts in flight finish; cancelling ends them at once. Either way the journal
    stays valid and no process is left.
    """
    experiment = checked(experiment)
    plan = make_plan(experiment, MockMed())
    spec = FleetSpec.of(experiment, plan.suite.app, plan.meta.cases)
    return await run_plan(plan, spec, on_progress or (lambda progress: None), stop or anyio.Event())


async def run_plan(plan: Plan, spec: FleetSpec, on_progress: OnProgress, stop: anyio.Event) -> RunResult:
    with claim(plan), open_log(plan.folder.log) as log:
        log.info("run started", cases=plan.meta.cases, workers=spec.workers, concurrency=spec.concurrency)
        async with open_fleet(spec, log) as fleet:
            await fleet.warm_up()
            result = await _grade(plan, fleet, on_progress, stop)
        log.info("run ended", graded=result.graded, ended_early=result.ended_early)
        return result


async def _grade(plan: Plan, fleet: Fleet, on_progress: OnProgress, stop: anyio.Event) -> RunResult:
    await fleet.rewards.tell(OpenRun(str(plan.folder.path.absolute())))
    schedule = Schedule(plan, fleet, on_progress, stop)
    await schedule.run()
    end = schedule.progress()
    return RunResult(
        end.run_id,
        plan.folder.path,
        end.planned,
        end.graded,
        end.outcomes,
        schedule.ended_early,
        (*fleet.leaks,),
    )
