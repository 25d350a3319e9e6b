"""Deciding how a run's agent is confined."""

import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from readproof.common.process.commands import fill
from readproof.orchestrator.config.agents import AgentPlan
from readproof.orchestrator.config.experiment import AGENTS, Experiment
from readproof.orchestrator.config.suite import Suite
from readproof.orchestrator.config.toml import one_or_many, read_toml
from readproof.scorer.receipts.keys import default_home, public_key_path
from readproof.workers.agents.base import Importable
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.sandbox.app import AppSpec


def plan_confinement(experiment: Experiment, suite: Suite, agent: AgentPlan) -> ConfinementSpec:
    """What is asked for. Each machine then finds out whether it can do that."""
    is_class = isinstance(agent.source, Importable)
    if is_class and agent.settings.name in AGENTS:
        return ConfinementSpec("driver")
    if experiment.confine == "off" or (is_class and experiment.confine == "auto"):
        return ConfinementSpec("off")
    folder = Path(agent.source.folder or ".").resolve()
    public_key = public_key_path(default_home())
    hidden = [public_key, public_key.with_suffix(".pem"), *_task_files(experiment), *_seed(suite.app, folder)]
    if (engine := os.environ.get("DOCKER_HOST", "")).startswith("unix://"):
        hidden.append(Path(engine.removeprefix("unix://")))
    needed = [path.resolve() for path in (*agent.files, *_client_files(suite.app))]
    return ConfinementSpec(
        mode=experiment.confine,
        folder=str(folder),
        hidden=tuple(str(path.resolve()) for path in hidden),
        needed=tuple(str(path) for path in needed if any(path.is_relative_to(above.resolve()) for above in hidden)),
        journal=str(Path(experiment.runs).resolve()),
    )


def _task_files(experiment: Experiment) -> Iterator[Path]:
    if experiment.script:
        yield Path(experiment.script)
    if experiment.file:
        yield (file := Path(experiment.file))
        for task in one_or_many(read_toml(file).get("task")):
            named = (task.get(key) for key in ("rows", "solution")) if isinstance(task, dict) else ()
            yield from (file.parent / name for name in named if isinstance(name, str))


def _seed(app: AppSpec, folder: Path) -> list[Path]:
    if app.seed and Path(app.seed).resolve() == folder:
        logging.getLogger("readproof").warning(
            "The agent's folder is also app.seed, so the agent can read and change the seed. Move one of them."
        )
        return []
    return [Path(app.seed)] if app.seed else []


def _client_files(app: AppSpec) -> list[Path]:
    """Those that the command of the app's desktop program names."""
    with suppress(ValueError):
        words = shlex.split(app.client) if isinstance(app.client, str) else app.client or ()
        paths = (fill(word, {"here": app.here}) for word in words)
        return [Path(path) for path in paths if path.startswith("/") and os.path.isfile(path)]  # noqa: PTH113
    return []
