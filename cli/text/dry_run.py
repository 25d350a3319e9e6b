"""What `--dry-run` prints: the plan, and the most that it can cost."""

from collections.abc import Iterator
from pathlib import Path

from readproof.cli.text.formatting import counted
from readproof.cli.text.search import method_line
from readproof.common.errors import printable
from readproof.journal.ledger import dollars, read_ledger
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.models import gateway_spec
from readproof.orchestrator.gateway.budget.model import FEWEST_INPUT_TOKENS, Model
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.runner.budget import EXPLORING_SHARE
from readproof.orchestrator.runner.plan import Plan
from readproof.orchestrator.search.plan import SearchPlan, earlier_setup


def run_plan_lines(plan: Plan, experiment: Experiment) -> Iterator[str]:
    settings, model = plan.meta.settings, plan.model
    facts = {
        "run": f"{plan.folder.path}{' (would be resumed)' if plan.folder.meta.exists() else ''}",
        "tasks": ", ".join(settings.tasks),
        "cases": f"{plan.meta.cases:,}, with seeds from {settings.seed}",
        "harness": f"{plan.meta.target.harness} ({plan.meta.target.commit})",
        "limits": f"{settings.limits.max_steps} steps and {settings.limits.max_seconds:g} seconds for a rollout",
        "agent": settings.agent.name,
    }
    spec = gateway_spec(experiment, model) if model else None
    if model:
        calls = plan.meta.cases * settings.limits.max_steps
        least, most = (
            model.max_cost(n, model.max_output_tokens) for n in (FEWEST_INPUT_TOKENS, model.max_input_tokens)
        )
        facts |= {
            "agent": _model_words(model),
            "calls": f"at most {calls:,} before retries, each reserving {dollars(least)} to {dollars(most)}",
            "uncapped": f"at most {dollars(calls * most)} before retries",
        }
    return _lines(facts | _money(spec, plan.folder.ledger))


def search_plan_lines(plan: SearchPlan) -> Iterator[str]:
    experiment, agent, limit = plan.experiment, plan.base.model, plan.experiment.max_rollouts
    proposer = plan.model if experiment.proposer == "model" else None
    held_out_share = f"{1 - EXPLORING_SHARE:.0%} of the limits, for the held-out runs"
    facts = {
        "search": f"{plan.folder.path}{' (would be resumed)' if earlier_setup(plan) else ''}",
        "tasks": ", ".join(plan.base.meta.settings.tasks),
        "method": method_line(plan.settings),
        "candidates": f"at most {3 * experiment.k} a round, in at most {counted(experiment.rounds or 1, 'round')}",
        "agent": _model_words(agent) if agent else plan.base.meta.settings.agent.name,
        "proposer": _model_words(proposer) if proposer else "scripted",
        "rollouts": f"at most {limit:,}, of which {plan.exploring_rollouts:,} for exploring" if limit else "",
        "hours": f"at most {experiment.max_hours:g}" if experiment.max_hours else "",
        "set aside": held_out_share if agent or experiment.max_hours else "",
        **_money(plan.gateway_config, plan.folder.ledger),
        "warning": "; ".join(plan.warnings),
    }
    return _lines(facts)


def _model_words(model: Model) -> str:
    price = f"${model.price.input} in and ${model.price.output} out for a million tokens"
    return f"{model.name} at {model.dialect.base}, {price}"


def _money(spec: GatewaySpec | None, ledger: Path) -> dict[str, str]:
    if spec is None:
        return {"worst case": f"{dollars(0)}: no model is called"}
    spent, policy = read_ledger(ledger).spent, spec.policy
    reserved, name = max((m.max_cost(FEWEST_INPUT_TOKENS, m.max_output_tokens), m.name) for m in spec.models)
    privacy = ["text is scrubbed"] if policy.scrubber else []
    if policy.unscrubbed:
        privacy.append(f"unscrubbed: {policy.unscrubbed}")
    worst = f"{dollars(spec.cap)}, which is the cap" if reserved else f"{dollars(0)}: the model is free"
    too_low = f"not one call fits under this cap: {name} reserves {dollars(reserved)}"
    return {
        "privacy": "; ".join(privacy),
        "worst case": f"{worst}; {dollars(spent)} of it is spent" if spent else worst,
        "note": too_low if spent + reserved > spec.cap else "",
    }


def _lines(facts: dict[str, str]) -> Iterator[str]:
    yield "Dry run: nothing was started, written or sent."
    yield from (printable(f"  {label + ':':12}{text}") for label, text in facts.items() if text)
