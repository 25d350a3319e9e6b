"""What a rollout is likely to cost, with the method in words. Nothing that enforces the cap uses this."""

from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec

from readproof.cli.text.formatting import counted
from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import read_ledger
from readproof.journal.meta import Settings, read_meta
from readproof.journal.outcomes import UNGRADED
from readproof.journal.reader import OutcomeRow, number, read_run
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.runner.plan import Plan
from readproof.workers.agents.prompt import preamble, reply_schema

BYTES_PER_TOKEN = 4
# What is assumed of a call: the tokens of a screen with the steps before it, of a picture, and of all that another
# framework sends, with its own prompt and tools.
_SCREEN_TOKENS, _PICTURE_TOKENS, _FRAMEWORK_TOKENS = 1_000, 1_500, 8_000
_CALLS = 8
_OUTPUT_TOKENS = {None: 300, "none": 100, "minimal": 100, "low": 300, "medium": 800}
_HIGH_EFFORT_TOKENS = 2_000


class Estimate(NamedTuple):
    """An expected cost in USD, and how it was arrived at."""

    usd: Decimal
    method: str


def rollout_estimate(plan: Plan, model: Model, spec: GatewaySpec) -> Estimate:
    return _measured(plan, spec) or _assumed(plan, model)


def most_calls(plan: Plan, model: Model) -> int:
    """In one rollout. Only our own agent is known to make at most one call for each step."""
    settings = plan.meta.settings
    assert model.max_rollout_calls
    if settings.agent.name == "model":
        return min(model.max_rollout_calls, settings.limits.max_steps)
    return model.max_rollout_calls


def calls_estimate(model: Model, calls: int, input_tokens: int, output_tokens: int) -> Estimate:
    taken, made = min(input_tokens, model.max_input_tokens), min(output_tokens, model.max_output_tokens)
    price = model.price.at(taken)
    usd = calls * (taken * price.input + made * price.output) / 1_000_000
    return Estimate(usd, f"assuming {counted(calls, 'call')} of {taken:,} tokens in and {made:,} out, none cached")


def _assumed(plan: Plan, model: Model) -> Estimate:
    agent, text = plan.meta.settings.agent, plan.harness.text + next(plan.cases()).instruction
    if agent.name == "model":
        text += preamble() + msgspec.json.encode(reply_schema()).decode()
        rest = _SCREEN_TOKENS + (_PICTURE_TOKENS if agent.options.get("vision") else 0)
    else:
        rest = _FRAMEWORK_TOKENS
    input_tokens = round(len(text.encode()) // BYTES_PER_TOKEN + rest, -2)
    output_tokens = _OUTPUT_TOKENS.get(model.reasoning_effort, _HIGH_EFFORT_TOKENS)
    return calls_estimate(model, min(_CALLS, most_calls(plan, model)), input_tokens, output_tokens)


def _measured(plan: Plan, spec: GatewaySpec) -> Estimate | None:
    """From the latest run of this agent on this app, at these prices."""
    metas = sorted(plan.folder.path.parent.glob("*/meta.json"), key=lambda path: -path.stat().st_mtime)
    for path in metas:
        try:
            costs = _costs_if_alike(path.parent, plan, spec)
        except (InputError, OSError):
            continue
        if costs:
            method = f"the mean of {counted(len(costs), 'graded rollout')} in the run {path.parent.name}"
            return Estimate(Decimal(str(sum(costs) / len(costs))), method)
    return None


def _costs_if_alike(path: Path, plan: Plan, spec: GatewaySpec) -> list[float]:
    folder = RunFolder(path)
    meta = read_meta(folder)
    if meta is None or _kind(meta.settings) != _kind(plan.meta.settings):
        return []
    header = read_ledger(folder.ledger).header
    if header is None or header.settings.get("price") != spec.recorded.get("price"):
        return []
    if not header.prices.items() <= spec.prices.items():
        return []
    rows = read_run(folder, OutcomeRow, lambda warning: None).cases.values()
    return [cost for row in rows if row.outcome not in UNGRADED and (cost := number(row.cost_usd)) is not None]


def _kind(settings: Settings) -> object:
    """The default limit on replies follows the cap, which is lower for a trial than for the run after it."""
    options = {key: value for key, value in settings.agent.options.items() if key != "max_output_tokens"}
    return (
        settings.app,
        settings.surface,
        settings.limits,
        settings.agent.name,
        msgspec.json.encode(options, order="sorted"),
    )
