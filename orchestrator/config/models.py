"""From an experiment's model settings to a gateway's. A run that the cap could not bind is refused here."""

from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import read_ledger
from readproof.orchestrator.config.experiment import (
    CALLS_PER_STEP,
    FREE_OUTPUT_TOKENS,
    OUTPUT_TOKENS,
    ROLLOUT_CALLS,
    Experiment,
)
from readproof.orchestrator.gateway.budget.model import Model, dialect_for
from readproof.orchestrator.gateway.budget.prices import Price, is_listed_server, listed_price
from readproof.orchestrator.gateway.client import is_loopback
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, load_scrubber

# A default limit on replies is halved until the cap pays for this many of the longest, or it reaches the fewest.
_REPLIES_IN_CAP = 10
_FEWEST_OUTPUT_TOKENS, _FEWEST_PROPOSER_TOKENS = 512, 4_000


def agent_model(experiment: Experiment) -> Model:
    if experiment.model is None:
        raise InputError("--agent model needs --model PROVIDER/NAME")
    dialect = dialect_for(experiment.model, experiment.base_url, experiment.limit_field)
    price = _price(experiment, experiment.model, experiment.base_url, experiment.price, "--price")
    output_tokens = (
        experiment.max_output_tokens
        or _earlier_output_tokens(experiment)
        or _default_output_tokens(experiment, price, _FEWEST_OUTPUT_TOKENS)
    )
    calls = experiment.max_rollout_calls or max(ROLLOUT_CALLS, CALLS_PER_STEP * experiment.max_steps)
    effort = experiment.reasoning_effort
    return Model(experiment.model, dialect, price, experiment.max_input_tokens, output_tokens, effort, calls)


def proposer_model(experiment: Experiment) -> Model:
    """The agent's model, unless another is named. That one inherits no price, no address and no effort."""
    if experiment.proposer_model:
        name, url, field = experiment.proposer_model, experiment.proposer_base_url, None
        figures, flag = experiment.proposer_price, "--proposer-price"
    elif experiment.model:
        name, url, field = experiment.model, experiment.proposer_base_url or experiment.base_url, experiment.limit_field
        figures, flag = experiment.proposer_price or experiment.price, "--price"
    else:
        raise InputError("a model proposer or selector needs --model or --proposer-model")
    dialect, price = dialect_for(name, url, field), _price(experiment, name, url, figures, flag)
    tokens = experiment.proposer_output_tokens or _default_output_tokens(experiment, price, _FEWEST_PROPOSER_TOKENS)
    effort = None if experiment.proposer_model and experiment.model else experiment.reasoning_effort
    return Model(name, dialect, price, experiment.max_input_tokens, tokens, effort)


def with_output_limit(experiment: Experiment) -> Experiment:
    """The experiment with the default limit on its agent's replies filled in, so that the run records it."""
    if experiment.max_output_tokens is None and experiment.model:
        # Whether the agent calls the model is not known yet. If it does, the error is raised again.
        with suppress(InputError):
            return replace(experiment, max_output_tokens=agent_model(experiment).max_output_tokens)
    return experiment


def gateway_spec(experiment: Experiment, *models: Model) -> GatewaySpec:
    if experiment.max_spend is None:
        raise InputError("a model run needs a cap: give --max-spend USD")
    scrubber = load_scrubber(experiment.scrubber) if experiment.scrub or experiment.scrubber else None
    recorded = {
        "price": ",".join(map(str, experiment.price or ())),
        "proposer_price": ",".join(map(str, experiment.proposer_price or ()))
        if len(models) > 1 or not experiment.price
        else None,
        "base_url": experiment.base_url,
        "limit_field": experiment.limit_field,
        "send_unscrubbed": experiment.send_unscrubbed,
    }
    return GatewaySpec(
        models=models,
        cap=experiment.max_spend,
        policy=PrivacyPolicy(scrubber, experiment.send_unscrubbed),
        call_timeout=experiment.call_timeout,
        max_calls=experiment.max_calls,
        recorded={name: value for name, value in recorded.items() if value},
        prices={_place(model.name, model.dialect.base): model.price for model in models if model.price.source},
    )


def _price(experiment: Experiment, name: str, url: str | None, figures: tuple[Decimal, ...] | None, flag: str) -> Price:
    """The price that was given, or else the listed one that the run began with, or else today's."""
    if figures is not None:
        if len(figures) not in (2, 3) or (len(figures) == 3 and figures[2] > figures[0]):
            raise InputError(f"{flag} is IN,OUT or IN,OUT,CACHED, where CACHED is no more than IN")
        return Price(figures[0], figures[1], figures[2] if len(figures) == 3 else figures[0])
    dialect, folder = dialect_for(name, url, None), _folder(experiment)
    header = read_ledger(folder.ledger).header if folder else None
    if header and (earlier := header.prices.get(_place(name, dialect.base))):
        return earlier
    # A server on this machine that answers to a hosted model's name is taken for a proxy to it.
    server = dialect_for(name, None, None).base if is_loopback(urlsplit(dialect.base).hostname or "") else dialect.base
    if listed := listed_price(dialect.model, server):
        return listed
    why = "in the price list" if is_listed_server(server) else f"that is known for {urlsplit(server).hostname}"
    raise InputError(f"{name} has no price {why}: give {flag} IN,OUT in USD per million tokens (0,0 for a local model)")


def _place(name: str, server: str) -> str:
    return f"{name} at {server}"


def _default_output_tokens(experiment: Experiment, price: Price, fewest: int) -> int:
    """Room to reason, but not so much that one call's reservation fills a small cap, or a local model's context."""
    each, cap = price.at(0).output / 1_000_000, experiment.max_spend
    tokens = OUTPUT_TOKENS if each else FREE_OUTPUT_TOKENS
    while cap is not None and tokens > fewest and tokens * each * _REPLIES_IN_CAP > cap:
        tokens //= 2
    return max(tokens, fewest)


def _earlier_output_tokens(experiment: Experiment) -> int | None:
    """A run or a search keeps the limit that it began with, whatever the default has become."""
    folder = _folder(experiment)
    for path in (folder.meta, folder.path / "search.json") if folder else ():
        match read_json(path, dict[str, Any]) if path.is_file() else None:
            case {"settings": {"agent": {"options": {"max_output_tokens": int(tokens)}}}}:
                return tokens
    return None


def _folder(experiment: Experiment) -> RunFolder | None:
    return None if experiment.run_id is None else RunFolder.named(Path(experiment.runs), experiment.run_id)
