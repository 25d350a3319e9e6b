"""What `--dry-run` prints: the plan, what it is likely to cost, and the most that it can cost."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from readproof.cli.text.estimate import BYTES_PER_TOKEN, calls_estimate, most_calls, rollout_estimate
from readproof.cli.text.formatting import counted
from readproof.cli.text.search import method_line
from readproof.common.errors import printable
from readproof.journal.ledger import Price, dollars, read_ledger
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.models import gateway_spec
from readproof.orchestrator.config.staging import known_secrets, writes_notice
from readproof.orchestrator.gateway.budget.model import FEWEST_INPUT_TOKENS, Model
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.runner.budget import EXPLORING_SHARE
from readproof.orchestrator.runner.plan import Plan
from readproof.orchestrator.search.plan import SearchPlan, earlier_setup

_PROPOSAL_TOKENS = 1_500


def run_plan_lines(plan: Plan, experiment: Experiment) -> Iterator[str]:
    settings, model = plan.meta.settings, plan.model
    facts = {
        "run": f"{plan.folder.path}{' (would be resumed)' if plan.folder.meta.exists() else ''}",
        "tasks": ", ".join(settings.tasks),
        "cases": f"{plan.meta.cases:,}, with seeds from {settings.seed}",
        "harness": f"{plan.meta.target.harness} ({plan.meta.target.commit})",
        "limits": f"{settings.limits.max_steps} steps and {settings.limits.max_seconds:g} seconds for a rollout",
        "agent": settings.agent.name,
        "writes": _writes(plan),
    }
    spec = gateway_spec(experiment, model) if model else None
    if model and spec:
        each, method = rollout_estimate(plan, model, spec)
        calls = plan.meta.cases * most_calls(plan, model)
        least = model.max_cost(FEWEST_INPUT_TOKENS, model.max_output_tokens)
        # Only another agent than ours asks for the dearer kind of cache.
        long = settings.agent.name != "model"
        most = model.cost(model.worst_usage(model.max_input_tokens, model.max_output_tokens, marked=True, long=long))
        facts |= {
            "model": _model_words(model),
            "price": price_words(model.price),
            "replies": _reply_words(model),
            "calls": f"at most {calls:,} before retries, {most_calls(plan, model):,} in a rollout",
            "reserved": f"{dollars(least)} or more for a call that allows the longest reply" if least else "",
            "expected": _expected_words(each, plan.meta.cases, spec.cap),
            "estimate": f"{dollars(each)} for a rollout, {method}" if each else "",
            "uncapped": f"at most {dollars(calls * most)} before retries",
        }
    return _lines(facts | _money(spec, plan.folder.ledger))


def search_plan_lines(plan: SearchPlan) -> Iterator[str]:
    experiment, agent, limit = plan.experiment, plan.base.model, plan.experiment.max_rollouts
    proposer = plan.model if experiment.proposer == "model" else None
    other = plan.command_line if experiment.proposer == "command" else "scripted"
    held_out_share = f"{1 - EXPLORING_SHARE:.0%} of the limits, for the held-out runs"
    facts = {
        "search": f"{plan.folder.path}{' (would be resumed)' if earlier_setup(plan) else ''}",
        "tasks": ", ".join(plan.base.meta.settings.tasks),
        "method": method_line(plan.settings),
        "candidates": f"at most {3 * experiment.k} a round, in at most {counted(experiment.rounds or 1, 'round')}",
        "agent": f"{_model_words(agent)}: {price_words(agent.price)}" if agent else plan.base.meta.settings.agent.name,
        "proposer": f"{_model_words(proposer)}: {price_words(proposer.price)}" if proposer else other,
        "rollouts": f"at most {limit:,}, of which {plan.exploring_rollouts:,} for exploring" if limit else "",
        "hours": f"at most {experiment.max_hours:g}" if experiment.max_hours else "",
        "set aside": held_out_share if agent or experiment.max_hours else "",
        **_search_estimate(plan),
        **_money(plan.gateway_config, plan.folder.ledger),
        "writes": _writes(plan.base),
        "warning": "; ".join(plan.warnings),
    }
    return _lines(facts)


def _writes(plan: Plan) -> str:
    return writes_notice(plan.suite.app, known_secrets(plan.suite.rules.secrets)) if plan.suite.app.staging else ""


def price_words(price: Price) -> str:
    def rates(price: Price) -> str:
        cached = f", ${price.cached:f} cached" if price.cached != price.input else ""
        written = f", ${price.cache_write:f} to cache" if price.cache_write else ""
        return f"${price.input:f} in and ${price.output:f} out{cached}{written}"

    def when(price: Price) -> str:
        words = (price.since and f"from {price.since}", price.above and f"above {price.above:,} input tokens")
        return " ".join(word for word in words if word)

    source = f", as listed in {price.source}" if price.source else ""
    return "; ".join(
        [f"{rates(price)} for a million tokens{source}", *(f"{when(p)}, {rates(p)}" for p in price.others)]
    )


def _model_words(model: Model) -> str:
    return f"{model.name} at {model.dialect.base}"


def _reply_words(model: Model) -> str:
    effort = f", with reasoning effort {model.reasoning_effort}" if model.reasoning_effort else ""
    return f"at most {model.max_output_tokens:,} tokens{effort}"


def _expected_words(each: Decimal, cases: int, cap: Decimal) -> str:
    short = f", but the cap pays for only about {counted(int(cap / each), 'case')}" if each * cases > cap else ""
    return f"about {dollars(each * cases)}{short}"


def _search_estimate(plan: SearchPlan) -> dict[str, str]:
    """Of a round with no race in which every task fails, since how long a search goes on depends on what it finds."""
    experiment, spec, agent = plan.experiment, plan.gateway_config, plan.base.model
    if spec is None:
        return {}
    usd, parts = Decimal(0), []
    if agent:
        rollouts = int(min(4 * experiment.k * experiment.repeats * len(plan.tasks), plan.exploring_rollouts))
        each, method = rollout_estimate(plan.base, agent, spec)
        usd += rollouts * each
        parts.append(f"{counted(rollouts, 'rollout')} at {dollars(each)}, {method}")
    if plan.model:
        calls = (3 * experiment.k + 1) * (len(plan.tasks) if plan.method.searches_each_task else 1)
        size = experiment.evidence_size + len(plan.base.harness.text.encode())
        proposing, method = calls_estimate(plan.model, calls, round(size // BYTES_PER_TOKEN, -2), _PROPOSAL_TOKENS)
        usd += proposing
        parts.append(f"{dollars(proposing)} for proposing, {method}")
    more = "; races and the held-out runs add to it" if agent else ""
    return {"expected": f"about {dollars(usd)} for a round{more}", "estimate": "; ".join(parts) if usd else ""}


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
