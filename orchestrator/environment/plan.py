"""The plan of a run whose cases are not known beforehand."""

from dataclasses import replace

from msgspec import structs

from readproof.common.errors import InputError
from readproof.journal.meta import AgentSettings
from readproof.orchestrator.config.agents import AgentPlan
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.workers.agents.base import Importable


def plan_environment(experiment: Experiment) -> Plan:
    """It counts no cases, and its agent is the caller, whichever one the experiment names for other commands."""
    if experiment.confine == "strict":
        raise InputError('confine="strict" cannot hold here: the program that drives the episodes is never confined')
    suite = load_suite(experiment)
    tasks = suite.select(suite.tasks if experiment.tasks is None else experiment.tasks)
    keys = ("vision", "model", "scrub", "scrubber") if experiment.model else ("vision",)
    options = {key: value for key in keys if (value := getattr(experiment, key))}
    caller = AgentPlan(Importable(""), AgentSettings("python", options), calls_model=experiment.model is not None)
    plan = make_plan(structs.replace(experiment, tasks=tasks), suite, counts=dict.fromkeys(tasks, 0), agent=caller)
    limits = structs.replace(plan.meta.settings.limits, max_think_seconds=experiment.max_think_seconds)
    return replace(plan, meta=structs.replace(plan.meta, settings=structs.replace(plan.meta.settings, limits=limits)))
