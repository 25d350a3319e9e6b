"""Deciding how a run's agent is confined."""

import logging
import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from readproof.common.process.commands import Command, fill
from readproof.orchestrator.config.agents import AgentPlan
from readproof.orchestrator.config.experiment import AGENTS, Experiment
from readproof.orchestrator.config.suite import Suite
from readproof.orchestrator.config.toml import one_or_many, read_toml
from readproof.scorer.receipts.keys import default_home, public_key_path
from readproof.scorer.stores.command import CommandStore
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.workers.agents.base import Importable
from readproof.workers.agents.check import check_confined_class
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.sandbox.app import AppSpec
from readproof.workers.sandbox.project import NETWORKS

_log = logging.getLogger("readproof")


def plan_confinement(experiment: Experiment, suite: Suite, agent: AgentPlan) -> ConfinementSpec:
    """What is asked for. Each machine then finds out whether it can do that."""
    is_class = isinstance(agent.source, Importable)
    if is_class and agent.settings.name in AGENTS:
        return ConfinementSpec("driver")
    if experiment.confine == "off" or (is_class and experiment.confine == "auto"):
        return ConfinementSpec("off")
    return program_confinement(experiment, suite, Path(agent.source.folder or "."), agent.files)


def program_confinement(
    experiment: Experiment, suite: Suite, folder: Path, files: Iterable[Path] = ()
) -> ConfinementSpec:
    """For a program of the user's that has this folder and runs these files."""
    app, folder = suite.app, folder.resolve()
    public_key = public_key_path(default_home())
    hidden = [public_key, public_key.with_suffix(".pem"), *_task_files(experiment)]
    if (engine := os.environ.get("DOCKER_HOST", "")).startswith("unix://"):
        hidden.append(Path(engine.removeprefix("unix://")))
    read_only = list(_app_files(app))
    if app.seed:
        seed = Path(app.seed).resolve()
        inside = [folder, *files, *named_files(app.client, app.here)]
        # What runs from the seed needs the modules and data beside it.
        is_needed = any(seed in (path.resolve(), *(above.resolve() for above in path.parents)) for path in inside)
        read_only = [path for path in read_only if not path.resolve().is_relative_to(seed)]
        read_only += [seed] if is_needed else []
        hidden += _store_files(app, seed) if is_needed else [seed]
        if seed == folder:
            _log.warning("The agent's folder is also app.seed, so the agent can change the seed. Move one of them.")
    if app.compose and app.compose.project:
        read_only += map(Path, app.compose.project.sources)
        if str(folder) in app.compose.project.sources:
            _log.warning("The Compose project mounts the agent's folder, so the agent can change the app. Move it.")
    hidden += (path for server in app.staging for path in _store_files(app, Path(server.folder)))
    return ConfinementSpec(
        mode=experiment.confine,
        folder=str(folder),
        hidden=_resolved(hidden),
        read_only=_resolved(read_only),
        journal=str(Path(experiment.runs).resolve()),
        unreachable=(str(NETWORKS),) if app.compose else (),
    )


async def check_class_confinement(experiment: Experiment, agent: AgentPlan, spec: ConfinementSpec | None) -> None:
    """Warn if the user's class is to run unconfined, or else try it. `spec` is None if it runs on other machines."""
    if not isinstance(agent.source, Importable) or not agent.files:
        return
    if experiment.confine == "auto":
        _log.warning('A Python class is confined only with --confine strict, so verdicts say "off".')
    elif spec and spec.confines:
        await check_confined_class(agent.settings.name, agent.source, spec)


def _resolved(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(str(path.resolve()) for path in paths)


def _task_files(experiment: Experiment) -> Iterator[Path]:
    if experiment.script:
        yield Path(experiment.script)
    if experiment.file:
        yield (file := Path(experiment.file))
        for task in one_or_many(read_toml(file).get("task")):
            named = (task.get(key) for key in ("rows", "solution")) if isinstance(task, dict) else ()
            yield from (file.parent / name for name in named if isinstance(name, str))


def _store_files(app: AppSpec, seed: Path) -> Iterator[Path]:
    """The databases that instances start with, and their logs."""
    paths = (seed / store.path for store in app.stores if isinstance(store, SqliteStore))
    return (Path(f"{path}{suffix}") for path in paths for suffix in ("", "-wal"))


def _app_files(app: AppSpec) -> Iterator[Path]:
    """Those that the commands of the app and its stores name. They are run unconfined, some after the agent."""
    commands = [app.command, app.prepare, app.setup, app.reset_command, app.settle_command, tuple(app.env.values())]
    commands += [store.command for store in app.stores if isinstance(store, CommandStore)]
    return (path for command in commands for path in named_files(command, app.here))


def named_files(command: Command | None, here: str) -> list[Path]:
    """A relative path is in the instance's folder, and so is none of the user's files."""
    with suppress(ValueError):
        words = shlex.split(command) if isinstance(command, str) else command or ()
        paths = (Path(fill(word.rpartition("=")[2], {"here": here})) for word in words)
        # Unlike pathlib's, this test takes any word, however long.
        return [path for path in paths if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113
    return []
