"""What `--dry-run` prints: the plan, and the most that it can cost."""

from collections.abc import Iterator

from readproof.orchestrator import Experiment
from readproof.orchestrator.gateway.model import FEWEST_INPUT_TOKENS
from readproof.orchestrator.models import gateway_spec
from readproof.orchestrator.plan import Plan
from readproof.scorer.errors import printable
from readproof.scorer.journal.ledger import dollars, read_books


def dry_run_lines(plan: Plan, experiment: Experiment) -> Iterator[str]:
    settings, model = plan.meta.settings, plan.model
    facts = {
        "run": f"{plan.folder.path}{' (would be resumed)' if plan.folder.meta.exists() else ''}",
        "tasks": ", ".join(settings.tasks),
        "cases": f"{plan.meta.cases:,}, with seeds from {settings.seed}",
        "harness": f"{plan.meta.target.harness} ({plan.meta.target.commit})",
        "limits": f"{settings.limits.max_steps} steps and {settings.limits.max_seconds:g} seconds for a rollout",
        "agent": settings.agent.name,
        "worst case": f"{dollars(0)}: no model is called",
    }
    if model:
        spec = gateway_spec(experiment, model)
        calls = plan.meta.cases * settings.limits.max_steps
        least, most = (model.dearest(n, model.max_output_tokens) for n in (FEWEST_INPUT_TOKENS, model.max_input_tokens))
        spent = read_books(plan.folder.ledger).spent
        privacy = [
            spec.policy.scrubber and "text is scrubbed",
            spec.policy.unscrubbed and f"unscrubbed: {spec.policy.unscrubbed}",
        ]
        del facts["worst case"]
        facts |= {
            "agent": f"{model.name} at {model.provider.base}",
            "privacy": "; ".join(part for part in privacy if isinstance(part, str)),
            "price": f"${model.price.input} in and ${model.price.output} out, for a million tokens",
            "calls": f"at most {calls:,} before retries, each reserving {dollars(least)} to {dollars(most)}",
            "uncapped": f"at most {dollars(calls * most)} before retries",
            "worst case": (f"{dollars(spec.cap)}, which is the cap" if most else f"{dollars(0)}: the model is free")
            + (f"; {dollars(spent)} of it is spent" if spent else ""),
        }
        if spent + least > spec.cap:
            facts["note"] = "not one call fits under this cap"
    yield "Dry run: nothing was started, written or sent."
    yield from (printable(f"  {label + ':':12}{text}") for label, text in facts.items())
