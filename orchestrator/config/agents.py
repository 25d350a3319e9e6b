"""Which agent a run has: how a worker gets it, what it is told, and what makes it the same agent on a resume."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from readproof.common.digests import digest_file, digest_value
from readproof.common.errors import InputError
from readproof.common.process.commands import fill
from readproof.journal.case import Case
from readproof.journal.meta import AgentSettings
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.orchestrator.config.experiment import Experiment, agent_variables, load_experiment
from readproof.orchestrator.config.scripts import read_scripts
from readproof.orchestrator.config.suite import Suite
from readproof.workers.agents.base import AgentSource, Importable, Program
from readproof.workers.agents.check import check_class, module_file
from readproof.workers.agents.replay import Script, ScriptStep, filled
from readproof.workers.programs.variables import GATEWAY_VARIABLES

_GENERAL_AGENTS = {
    "noop": "readproof.workers.agents.base:NoopAgent",
    "model": "readproof.workers.agents.model:ModelGuiAgent",
    "replay": "readproof.workers.agents.replay:ReplayAgent",
}
_MODEL_KEYS = ("model", "max_output_tokens", "scrub", "scrubber", "vision", "reasoning_effort", "max_rollout_calls")
# The settings that only one kind of agent has.
_OWN_KEYS = {"slip": "scripted", "script": "replay", "agent_command": "command"}


@dataclass(frozen=True)
class AgentPlan:
    """The agent of a run: how a worker gets it, and the settings that a resume must keep."""

    source: AgentSource
    settings: AgentSettings
    calls_model: bool
    scripts: dict[str, Script] = field(default_factory=dict)
    # The user's files that the agent's digest is of.
    files: tuple[Path, ...] = ()
    # Those of --agent-env. The settings have no value for one that was taken from our own environment.
    variables: dict[str, str] = field(default_factory=dict)

    def options(self, suite: Suite, case: Case) -> dict[str, Any]:
        """A script that does not say how it ends reports what its task calls for."""
        if case.task not in self.scripts:
            return self.settings.options | ({"variables": self.variables} if self.variables else {})
        steps = filled(self.scripts[case.task], suite.parameters(case.task, case.seed), f"the script for {case.task}")
        return {"script": (*steps, ScriptStep(done="saved" if case.expected.writes else "stopped"))}


def plan_agent(experiment: Experiment, suite: Suite, tasks: tuple[str, ...]) -> AgentPlan:
    name = agent_name(experiment, suite)
    for key, owner in _OWN_KEYS.items():
        if getattr(experiment, key) and name != owner and (key == "slip" or not is_from_file(experiment, key)):
            raise InputError(f"--{key.replace('_', '-')} works only with --agent {owner}, and here the agent is {name}")
    ours = _GENERAL_AGENTS | ({"scripted": suite.scripted_agent} if suite.scripted_agent else {})
    if name == "scripted" and name not in ours:
        raise InputError(f"the scripted agent knows only {DEFAULT.title}; use --agent replay, or --model")
    calls_model = name == "model" or (name not in ours and experiment.model is not None)
    if experiment.agent_env and name not in (*ours, "command") and not is_from_file(experiment, "agent_env"):
        raise InputError(f"--agent-env works only with --agent-command, and here the agent is the class {name}")
    if experiment.vision and not (experiment.send_unscrubbed if calls_model else name == "command"):
        raise InputError("--vision needs --model, and --send-unscrubbed REASON, since a picture cannot be scrubbed")
    keys = ["agent_name", *(key for key, owner in _OWN_KEYS.items() if owner == name)]
    if name == "command":
        keys.append("vision")
    if experiment.slip:
        keys.append("slip_seed")
    if calls_model:
        keys += _MODEL_KEYS
    options = {key: value for key in keys if (value := getattr(experiment, key))}
    folder = Path(experiment.agent_folder or ".").absolute()
    scripts: dict[str, Script] = {}
    source: AgentSource
    files: tuple[Path, ...] = ()
    variables = agent_variables(experiment) if name == "command" else {}
    for variable in variables:
        if variable.startswith("READPROOF_") or (calls_model and variable in GATEWAY_VARIABLES):
            raise InputError(f"--agent-env cannot set {variable}, since readproof sets that for each rollout")
    if variables:
        options["agent_env"] = sorted(experiment.agent_env or ())
    if name == "command":
        source, files = _program(experiment, folder)
        options["agent_command"] = source.command if isinstance(source.command, str) else shlex.join(source.command)
    elif name in ours:
        source = Importable(ours[name])
    else:
        source, files = _importable(name, folder, confined=experiment.confine == "strict")
    digest = None if name in ours else digest_value(list(map(digest_file, files)))
    if name == "replay":
        scripts = _scripts(experiment, suite, tasks)
        digest = digest_value(scripts)
    return AgentPlan(source, AgentSettings(name, options, digest), calls_model, scripts, files, variables)


def is_from_file(experiment: Experiment, key: str) -> bool:
    """A file serves several commands and agents, so it may hold a setting that this one has no use for."""
    return bool(experiment.file) and getattr(load_experiment(experiment.file), key) == getattr(experiment, key)


def agent_name(experiment: Experiment, suite: Suite) -> str:
    if experiment.agent:
        return experiment.agent
    if experiment.agent_command:
        return "command"
    if experiment.model:
        return "model"
    return "scripted" if suite.scripted_agent and not experiment.script else "replay"


def _scripts(experiment: Experiment, suite: Suite, tasks: tuple[str, ...]) -> dict[str, Script]:
    given = read_scripts(Path(experiment.script), tasks, list(suite.tasks)) if experiment.script else {}
    scripts = {}
    for task in tasks:
        if (script := given.get(task) if experiment.script else suite.tasks[task].solution) is None:
            lacks = (
                f"{experiment.script} has no script for task {task}"
                if experiment.script
                else f"task {task} has no `solution`"
            )
            raise InputError(
                f"{lacks}, which the replay agent needs; add one, or choose other --tasks or another --agent"
            )
        for seed in range(suite.rows(task)):
            filled(script, suite.parameters(task, seed), f"the script for {task}")
        scripts[task] = script
    return scripts


def _program(experiment: Experiment, folder: Path) -> tuple[Program, tuple[Path, ...]]:
    """With the files that the command names, which is as much of a program as we can know."""
    command = experiment.agent_command
    if not command:
        raise InputError('--agent command needs --agent-command, such as "python agent.py"')
    if not folder.is_dir():
        raise InputError(f"--agent-folder {folder} is not a folder")
    try:
        words = [
            fill(word, {"here": str(folder)})
            for word in (shlex.split(command) if isinstance(command, str) else command)
        ]
    except ValueError as error:
        raise InputError(f"--agent-command cannot be read: {error}") from None
    # Unlike pathlib's, these tests take any word, however long.
    named = [folder / word for word in words if os.path.isfile(folder / word) and os.access(folder / word, os.R_OK)]  # noqa: PTH113
    return Program(command, str(folder)), tuple(named)


def _importable(name: str, folder: Path, *, confined: bool) -> tuple[Importable, tuple[Path, ...]]:
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        folder, module = (folder / module).parent, Path(module).stem
    source = Importable(f"{module}:{attribute}", str(folder))
    # A confined class is checked later, in confinement.
    if not confined:
        check_class(name, source)
    return source, (file,) if (file := module_file(name, source)) else ()
