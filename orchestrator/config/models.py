"""From an experiment's model settings to a gateway's. A run that the cap could not bind is refused here."""

from decimal import Decimal

from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.gateway.budget.model import Model, dialect_for
from readproof.orchestrator.gateway.budget.prices import Price
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, load_scrubber


def agent_model(experiment: Experiment) -> Model:
    if experiment.model is None:
        raise InputError("--agent model needs --model PROVIDER/NAME")
    dialect = dialect_for(experiment.model, experiment.base_url, experiment.limit_field)
    price = price_of(experiment.model, experiment.price, "--price")
    return Model(experiment.model, dialect, price, experiment.max_input_tokens, experiment.max_output_tokens)


def proposer_model(experiment: Experiment) -> Model:
    """The agent's model, unless another is named. That one inherits no price and no address."""
    if experiment.proposer_model:
        name, url, field = experiment.proposer_model, experiment.proposer_base_url, None
        price = price_of(name, experiment.proposer_price, "--proposer-price")
    elif experiment.model:
        name, url, field = experiment.model, experiment.proposer_base_url or experiment.base_url, experiment.limit_field
        price = price_of(name, experiment.proposer_price or experiment.price, "--price")
    else:
        raise InputError("a model proposer or selector needs --model or --proposer-model")
    dialect = dialect_for(name, url, field)
    return Model(name, dialect, price, experiment.max_input_tokens, experiment.proposer_output_tokens)


def price_of(model: str, figures: tuple[Decimal, ...] | None, flag: str) -> Price:
    if figures is None:
        raise InputError(f"{model} has no price: give {flag} IN,OUT in USD per million tokens (0,0 for a local model)")
    if len(figures) not in (2, 3) or (len(figures) == 3 and figures[2] > figures[0]):
        raise InputError(f"{flag} is IN,OUT or IN,OUT,CACHED, where CACHED is no more than IN")
    return Price(figures[0], figures[1], figures[2] if len(figures) == 3 else figures[0])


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
    )
