"""Deciding how a run's agent is confined."""

from readproof.orchestrator.config.agents import AgentPlan
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import Suite
from readproof.workers.confinement.spec import ConfinementSpec


def plan_confinement(experiment: Experiment, suite: Suite, agent: AgentPlan) -> ConfinementSpec:
    return ConfinementSpec()
