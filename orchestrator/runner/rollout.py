"""The orchestrator's half of one rollout. `workers/rollout.py` is the other half."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import anyio
from msgspec.structs import replace

from readproof.common.errors import InputError, PlatformError, ReadproofError, describe, last_lines
from readproof.common.rpc import PeerGone
from readproof.journal.case import Case
from readproof.journal.ledger import Payer
from readproof.journal.outcomes import Termination
from readproof.journal.verdict import Verdict
from readproof.orchestrator.pool.pool import RolloutStream, WorkerPool
from readproof.orchestrator.runner.metering import Meter
from readproof.orchestrator.runner.plan import Plan
from readproof.orchestrator.runner.recorder import Recorder
from readproof.scorer.reward.protocol import (
    Activity,
    AwaitQuiet,
    Baseline,
    CheckCases,
    Grade,
    ReadBaseline,
    RolloutRef,
    StoreSize,
)
from readproof.scorer.stores.kinds import Readable
from readproof.workers.agents.base import Briefing, GatewayAccess, Program
from readproof.workers.agents.guarded import Answer
from readproof.workers.protocol import Caller, InstanceStarted, RolloutRequest, ScreenShown, StepTaken, Terminated

Choose = Callable[[Briefing, ScreenShown], Awaitable[Answer]]

# Each is a whole copy of an instance's folder.
MOST_KEPT = 20


async def run_rollout(pool: WorkerPool, plan: Plan, case: Case, attempt: int, choose: Choose | None = None) -> Verdict:
    """Raises only if no verdict at all can be written. With `choose`, that is the agent, in place of the plan's.

    The case, with its expected change, goes from here to the reward worker, so no worker ever holds it.
    """
    rollout, folder = RolloutRef(plan.address, case, attempt), plan.folder.rollout(case.case_id, attempt)
    payer = Payer(case.task, plan.meta.run_id, case.case_id, attempt)
    keeps_calls = isinstance(plan.agent.source, Program) and not choose
    meter = Meter(pool.gateway, plan.model, payer, keeps_calls=keeps_calls) if pool.gateway and plan.model else None
    request = await rollout_request(pool, plan, case, meter.access if meter else None)
    if pool.keep_in and pool.kept < MOST_KEPT:
        place = pool.keep_in / plan.meta.run_id / folder.path.relative_to(folder.path.parents[1])
        request = replace(request, keep_in=str(place))
    if choose:
        request = replace(request, agent=Caller())
    recorder = Recorder(folder, meter, pool.secrets)
    started, events = anyio.current_time(), None
    # Until its baseline has been read, the instance has no stores to read back.
    instance = InstanceStarted(stores=(), image=None)

    async with AsyncExitStack() as assignment:
        try:
            events = await assignment.enter_async_context(pool.assign(request))
            instance, sensitive = await _instance_with_baseline(pool, rollout, events)
            if meter:
                meter.declare_sensitive(sensitive)

            event: ScreenShown | StepTaken | Terminated
            while not isinstance(event := await events.receive((ScreenShown, StepTaken, Terminated)), Terminated):
                if isinstance(event, StepTaken):
                    recorder.save(event)
                    pool.blocked_origins.update(event.step.screen.blocked)
                elif choose:
                    await events.reply_with(choose(request.briefing, event))
            recorder.end(event)
            termination, wrote, ended = event.termination, event.wrote, anyio.current_time()
            pool.refused_paths.update(event.refused)
            pool.withheld_traces += event.trace is None
        except (ReadproofError, OSError) as error:
            termination, events = Termination("platform", detail=_with_output(error)), None

        termination, cost = await meter.close(termination, request.limits) if meter else (termination, 0.0)
        steps = recorder.close()
        if events and pool.app.settle_seconds:
            termination = await _settle(pool, rollout, instance.stores, termination)
        elapsed_ms = round((anyio.current_time() - started) * 1000)
        stores, image, confinement = instance.stores, instance.image, instance.confinement
        grade = Grade(rollout, termination, stores, image, steps, elapsed_ms, cost, confinement, instance.reset)
        verdict = await pool.rewards.ask(grade, Verdict)
        pool.room.note_rollout(folder)

        if events:
            if request.keep_in and verdict.status != "PASS" and pool.kept < MOST_KEPT:
                pool.kept += 1
                events.reply(True)
            assignment.push_async_callback(events.finish)
            if termination.cause != "platform" and (pool.watch_all or wrote or termination.said == "saved"):
                await pool.watcher.offer(rollout, instance.stores, ended, assignment, always=pool.watch_all)
    return verdict


async def _instance_with_baseline(
    pool: WorkerPool, rollout: RolloutRef, events: RolloutStream
) -> tuple[InstanceStarted, list[str]]:
    """With the case's sensitive values. One whose reset did not work is replaced, or if staging, reset again."""

    async def read(instance: InstanceStarted) -> Baseline:
        if instance.failed_reset:
            pool.note_failed_reset(instance.failed_reset)
        name, may_be_first = instance.name if pool.app.reset else None, instance.reset == "fresh" or bool(events.turn)
        return await pool.rewards.ask(ReadBaseline(rollout, instance.stores, name, may_be_first), Baseline)

    baseline = await read(instance := await events.receive(InstanceStarted))
    if baseline.failed_reset:
        pool.note_failed_reset(baseline.failed_reset)
        if events.turn:
            await events.turn.reset_again()
        else:
            events.reply(True)
            instance = await events.receive(InstanceStarted)
        if (baseline := await read(instance)).failed_reset:
            raise PlatformError(f"app.reset did not reset {instance.name}: {baseline.failed_reset}")
    return instance, baseline.sensitive


async def _settle(
    pool: WorkerPool, rollout: RolloutRef, stores: tuple[Readable, ...], termination: Termination
) -> Termination:
    """Wait for `settle` seconds without a change. A store that never has them makes the rollout a platform error."""
    seconds, limit = pool.app.settle_seconds, pool.app.settle_limit
    try:
        activity = await pool.rewards.ask(AwaitQuiet(rollout, stores, seconds, limit), Activity)
        if activity.settled:
            return termination
        failure = f"the store was still changing after {limit:g} seconds (app.settle_limit): {activity.found}"
    except PlatformError as error:
        failure = describe(error)
    return termination if termination.cause == "platform" else Termination("platform", termination.said, failure)


async def check_app(pool: WorkerPool, plan: Plan) -> None:
    """Start one instance and read it. A file that describes its app wrongly is best refused before any rollout."""
    cases = [plan.suite.case(task, plan.meta.settings.seed) for task in plan.meta.settings.tasks]
    keep_in = pool.keep_in and str(pool.keep_in / plan.meta.run_id / "start")
    request = replace(await rollout_request(pool, plan, cases[0], None), keep_in=keep_in)
    try:
        async with pool.assign(request) as events:
            instance = await events.receive(InstanceStarted)
            pool.room.note_store(await pool.rewards.ask(CheckCases(cases, instance.stores), StoreSize))
    except PeerGone:
        return
    except PlatformError as error:
        raise InputError(str(error), error.output) from None


async def rollout_request(pool: WorkerPool, plan: Plan, case: Case, gateway: GatewayAccess | None) -> RolloutRequest:
    options, settings = plan.agent.options(plan.suite, case), plan.meta.settings
    briefing = Briefing(case.instruction, plan.harness, options, gateway, settings.surface, plan.suite.browser.viewport)
    procedures = tuple(one.procedure for one in plan.enforced.procedures)
    return RolloutRequest(
        number=next(pool.rollout_numbers),
        parameters=case.setup,
        credential_digest=await pool.rewards.credential_digest(),
        agent=plan.agent.source,
        briefing=replace(briefing, procedures=procedures, allowed=plan.enforced.guards.actions),
        limits=settings.limits,
        screenshots=plan.screenshots,
        files=plan.suite.files(case),
        enforced=plan.enforced,
    )


def _with_output(error: ReadproofError | OSError) -> str:
    output = last_lines(error.output) if isinstance(error, ReadproofError) else ""
    return f"{describe(error)}: {output}" if output else describe(error)
