"""A session: a locked folder, its log, a gateway and warm workers. Every command that makes rollouts opens one."""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import anyio
from structlog.typing import FilteringBoundLogger

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError, PlatformError
from readproof.common.logs import open_log
from readproof.common.process import portable
from readproof.common.secrets import Secrets
from readproof.journal.folder import KEPT, WorkFolder
from readproof.journal.ledger import holding
from readproof.orchestrator.config.browser import users_display
from readproof.orchestrator.config.cache import cache_key
from readproof.orchestrator.config.confinement import check_class_confinement, plan_confinement
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.staging import writes_notice
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.pool.executors.base import Executor
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.pool.rewards import RewardClient
from readproof.orchestrator.pool.templates import SharedTemplates
from readproof.orchestrator.runner.plan import Plan
from readproof.orchestrator.runner.rollout import check_app
from readproof.scorer.reward.protocol import SignLedger
from readproof.workers.protocol import WorkerConfig
from readproof.workers.sandbox.app import AppSpec

ROLLOUTS_PER_WORKER = 6
# Fewer, since the wait for a turn at OCR counts against a rollout's time.
OCR_ROLLOUTS_PER_WORKER = 3
# A worker with its browser keeps about this many busy.
CORES_PER_WORKER = 2
MOST_LOCAL_WORKERS = 8
# Fewer, since each is several containers.
COMPOSE_ROLLOUTS_PER_WORKER = 2


@asynccontextmanager
async def open_session(
    experiment: Experiment,
    plan: Plan,
    claim: AbstractContextManager[object],
    stop: anyio.Event,
    gateway_config: GatewaySpec | None = None,
    *,
    cases: int | None = None,
    try_app: bool = True,
    templates: SharedTemplates | None = None,
) -> AsyncIterator[WorkerPool]:
    """However it is left, no process or scratch folder remains.

    `claim` locks the plan's folder. `cases` is the most that will be waiting at once, if not the plan's own number.
    `templates` is for a command with several sessions.
    """
    # Whatever can be refused comes first, so that a refusal leaves no folder behind.
    for model in gateway_config.models if gateway_config else ():
        model.key()
    config = _worker_config(experiment, plan)
    config = templates.with_same_secrets(config) if templates else config
    on_ray = experiment.executor == "ray" or (experiment.executor is None and experiment.ray_address)
    if on_ray and find_spec("ray") is None:
        raise InputError("--executor ray needs Ray: pip install 'readproof[ray]'")
    if on_ray and experiment.headed:
        raise InputError("--headed shows a browser on this machine, so it cannot be used with Ray")
    portable.allow_more_open_files()
    executor: Executor | None = None if on_ray else await LocalExecutor.prepare(config)

    async with AsyncExitStack() as stack:
        stack.enter_context(claim)
        if config.app.staging:
            logging.getLogger("readproof").warning(writes_notice(config.app, config.secrets))
        log, gateway, rewards = stack.enter_context(open_log(plan.folder.log)), None, None
        if gateway_config:
            # Imported here, as Ray is below, since a run without a model need not pay for loading a web server.
            from readproof.orchestrator.gateway.endpoint import open_gateway

            gateway_config = replace(
                gateway_config, policy=replace(gateway_config.policy, secrets=Secrets(config.secrets))
            )
            rewards = await stack.enter_async_context(_signed_ledger(plan.folder, config.secrets, log))
            gateway = await stack.enter_async_context(open_gateway(gateway_config, plan.folder.ledger, log))

        if executor:
            templates = templates or await stack.enter_async_context(SharedTemplates())
            executor.config = await templates.with_folder(executor.config, plan.meta.settings.app)
            cores = min(portable.usable_cores(), MOST_LOCAL_WORKERS * CORES_PER_WORKER)
            workers, concurrency = _size(experiment, config.app, cores, cases or plan.meta.cases)
        else:
            from readproof.orchestrator.pool.executors.ray.executor import connected, open_ray_executor

            cores = await stack.enter_async_context(connected(experiment.ray_address))
            workers, concurrency = _size(experiment, config.app, cores, cases or plan.meta.cases)
            files = (*plan.agent.files, *(Path(config.app.seed, name) for name in config.app.seed_files))
            executor = await stack.enter_async_context(open_ray_executor(config, files, workers, gateway, stop, log))

        tasks = await stack.enter_async_context(task_group())
        stack.callback(tasks.cancel_scope.cancel)
        pool = WorkerPool(executor, workers, concurrency, gateway, tasks, log)
        # The reward worker that has already started is the only one.
        pool.rewards = rewards or pool.rewards
        pool.keep_in = Path(experiment.runs, KEPT).absolute() if experiment.keep_failed else None
        await pool.warm_up()
        await check_class_confinement(experiment, plan.agent, None if on_ray else config.confinement)
        if plan.suite.file and try_app:
            await check_app(pool, plan)
        yield pool


@asynccontextmanager
async def _signed_ledger(
    folder: WorkFolder, secrets: dict[str, str], log: FilteringBoundLogger
) -> AsyncIterator[RewardClient]:
    """Have the ledger checked before anything is added to it, and signed as complete after the last entry."""
    async with task_group() as tasks:
        rewards, request = RewardClient(secrets, tasks, log), SignLedger(str(folder.path.absolute()))
        with ExitStack() as held:
            held.enter_context(holding(folder.ledger))
            await rewards.tell(request)
            try:
                yield rewards
            finally:
                held.close()
                # If the disk is full or the reward worker gone, the last signature stands, as it does after a kill.
                with suppress(PlatformError):
                    await rewards.tell(request)
        tasks.cancel_scope.cancel()


def _worker_config(experiment: Experiment, plan: Plan) -> WorkerConfig:
    app = plan.suite.app
    shows_pictures = experiment.screenshots != "none" or experiment.surface != "dom" or experiment.vision
    return WorkerConfig(
        run_id=plan.meta.run_id,
        app=app,
        secrets=plan.suite.secrets(),
        surface=experiment.surface,
        draws_frames=app.needs_frames or shows_pictures or experiment.headed or experiment.trace,
        browser=plan.suite.browser,
        display=users_display() if experiment.headed else None,
        traces=experiment.trace,
        fresh_browser=experiment.fresh_browser,
        in_containers=bool(app.image or app.compose) or experiment.sandbox == "docker",
        chromium=experiment.chromium,
        confinement=plan_confinement(experiment, plan.suite, plan.agent),
        cache_key=cache_key(plan.suite),
    )


def _size(experiment: Experiment, app: AppSpec, cores: int, cases: int) -> tuple[int, int]:
    """How many workers, and how many rollouts in flight over all of them."""
    if experiment.headed and not experiment.concurrency:
        return 1, 1
    workers = experiment.workers or max(1, min(cores // CORES_PER_WORKER, cases // ROLLOUTS_PER_WORKER))
    most = min(filter(None, (experiment.concurrency, len(app.staging))), default=None)
    workers = min(workers, most or workers)
    each = ROLLOUTS_PER_WORKER if experiment.surface == "dom" else OCR_ROLLOUTS_PER_WORKER
    return workers, most or workers * (COMPOSE_ROLLOUTS_PER_WORKER if app.compose else each)
