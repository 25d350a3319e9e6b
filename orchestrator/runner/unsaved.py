"""A session whose rollouts belong to no run, for a file that need not have a task yet."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from msgspec.structs import replace

from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import Suite, suite_of
from readproof.orchestrator.config.toml import one_or_many
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.pool.templates import SharedTemplates
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.session import open_session


def with_stand_in(experiment: Experiment, written: dict[str, Any], name: str) -> Suite:
    """The file's suite, and last in it a task of that name in which nothing is to be done."""
    stand_in = {"name": name, "instruction": "?", "expect": "stop", "solution": []}
    return suite_of(experiment, written | {"task": [*one_or_many(written.get("task")), stand_in]})


def for_replays(experiment: Experiment) -> Experiment:
    """Without the file's settings for a model's run, and on this machine."""
    plain = replace(experiment, agent="replay", agent_command=None, script=None, model=None, slip=0, vision=False)
    local = replace(plain, surface="dom", executor="local", headed=False, trace=False, run_id=None)
    return replace(local, screenshots="none", cases=None, repeats=1, rows="all", seed=0)


@asynccontextmanager
async def open_unsaved(
    experiment: Experiment, suite: Suite, templates: SharedTemplates | None = None
) -> AsyncIterator[tuple[WorkerPool, Plan]]:
    """The plan has one case, of the last task that has a solution. No instance has been tried yet."""
    task = next(name for name in reversed(list(suite.tasks)) if suite.tasks[name].solution is not None)
    with tempfile.TemporaryDirectory() as runs:
        replayed = replace(for_replays(experiment), runs=runs, tasks=(task,), cases=1)
        plan = make_plan(replayed, suite)
        async with open_session(replayed, plan, claim(plan), anyio.Event(), try_app=False, templates=templates) as pool:
            yield pool, plan
