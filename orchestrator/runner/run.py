"""A run from start to end."""

from pathlib import Path

import anyio
from msgspec import Struct

from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.models import gateway_spec
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.schedule import OnProgress, run_schedule
from readproof.orchestrator.runner.session import open_session


class RunResult(Struct, frozen=True):
    """What a run came to.

    `ended_early` is None when every planned case was graded, and otherwise says why not. `spent_usd` is over the run's
    whole life, and None for a run that calls no model.
    """

    run_id: str
    path: Path
    planned: int
    graded: int
    right: int
    outcomes: dict[str, int]
    ended_early: str | None
    cap_reached: bool
    spent_usd: float | None
    warnings: tuple[str, ...]


async def run(
    experiment: Experiment, *, on_progress: OnProgress | None = None, stop: anyio.Event | None = None
) -> RunResult:
    """Run an experiment, or resume it. Raises `InputError` before any rollout starts.

    Setting `stop` lets the rollouts in flight finish; cancelling ends them at once. Either way the journal
    stays valid and no process is left.
    """
    experiment = checked(experiment)
    plan = plan_run(experiment)
    return await run_plan(plan, experiment, on_progress or (lambda progress: None), stop or anyio.Event())


def plan_run(experiment: Experiment) -> Plan:
    plan = make_plan(experiment, load_suite(experiment))
    if experiment.model and not plan.model:
        raise InputError(f"--agent {plan.meta.settings.agent.name} calls no model; drop --model, or use --agent model")
    return plan


async def run_plan(plan: Plan, experiment: Experiment, on_progress: OnProgress, stop: anyio.Event) -> RunResult:
    gateway_config = gateway_spec(experiment, plan.model) if plan.model else None
    async with open_session(experiment, plan, claim(plan), stop, gateway_config) as pool:
        pool.log.info("run started", cases=plan.meta.cases)
        schedule = await run_schedule(pool, plan, on_progress, stop)
        if not stop.is_set():
            await pool.finish_watching()
        end = schedule.progress()
        pool.log.info("run ended", graded=end.graded, ended_early=schedule.ended_early, spent_usd=end.spent_usd)
    return RunResult(
        run_id=end.run_id,
        path=plan.folder.path,
        planned=end.planned,
        graded=end.graded,
        right=schedule.right,
        outcomes=end.outcomes,
        ended_early=schedule.ended_early,
        cap_reached=schedule.cap_reached,
        spent_usd=end.spent_usd,
        warnings=pool.warnings,
    )
