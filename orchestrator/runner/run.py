"""A run from start to end."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
from msgspec import Struct
from structlog.typing import FilteringBoundLogger

from readproof.common.errors import InputError
from readproof.common.logs import open_log
from readproof.common.secrets import Secrets
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.models import gateway_spec
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.pool.pool import WorkerPool, open_pool
from readproof.orchestrator.pool.spec import PoolSpec
from readproof.orchestrator.runner.claim import claim, require_ledger
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.schedule import OnProgress, Schedule, Stop
from readproof.scorer.reward.protocol import CloseRun
from readproof.workers.sandbox.app import AppSpec


class RunResult(Struct, frozen=True):
    """`ended_early` is None when every planned case was graded, and otherwise says why not.

    `spent_usd` is over the run's whole life, and None for a run that calls no model.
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
    metering = gateway_spec(experiment, plan.model) if plan.model else None
    if plan.model:
        plan.model.key()
    spec = await PoolSpec.of(experiment, plan, plan.meta.cases, stop)
    with claim(plan), open_log(plan.folder.log) as log:
        if metering and plan.folder.verdicts.exists():
            require_ledger(plan.folder.ledger)
        log.info("run started", cases=plan.meta.cases)
        async with open_session(plan, spec, metering, plan.folder.ledger, log) as fleet:
            schedule = await Schedule.open(plan, fleet, on_progress, stop)
            await schedule.run()
        end = schedule.progress()
        log.info("run ended", graded=end.graded, ended_early=schedule.ended_early, spent_usd=end.spent_usd)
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
        warnings=fleet.warnings,
    )


async def run_on(fleet: WorkerPool, plan: Plan, on_progress: OnProgress, stop: Stop) -> Schedule:
    """One of many runs on a fleet that outlives it."""
    with claim(plan):
        schedule = await Schedule.open(plan, fleet, on_progress, stop)
        await schedule.run()
        await fleet.rewards.tell(CloseRun(plan.address))
    return schedule


@asynccontextmanager
async def open_session(
    plan: Plan, spec: PoolSpec, metering: GatewaySpec | None, ledger: Path, log: FilteringBoundLogger
) -> AsyncIterator[WorkerPool]:
    async with AsyncExitStack() as stack:
        gateway = None
        if metering:
            # Imported here, since a run without a model need not pay for loading a web server.
            from readproof.orchestrator.gateway.endpoint import open_gateway

            policy = replace(metering.policy, secrets=Secrets(spec.needs.kit.secrets))
            gateway = await stack.enter_async_context(open_gateway(replace(metering, policy=policy), ledger, log))
        fleet = await stack.enter_async_context(open_pool(spec, gateway, log))
        await fleet.warm_up()
        if isinstance(spec.needs.kit.app, AppSpec):
            await fleet.try_app(plan)
        yield fleet
