"""What is said about a command's models before it starts."""

from datetime import UTC, datetime

from readproof.cli.console.output import say, warn
from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.shutdowns import shutdown_warning


def announce_models(command: str, experiment: Experiment, *, dry_run: bool) -> None:
    """Warn of a model's shutdown, and show each price that the user did not give, unless a dry run is about to."""
    has_agent = experiment.model and command != "audit"
    has_proposer = experiment.proposer_model and command in ("search", "repair")
    if not (has_agent or has_proposer):
        return
    from readproof.cli.text.dry_run import price_words
    from readproof.orchestrator.config.models import agent_model, gateway_spec, proposer_model

    try:
        models = [make(experiment) for make, has in ((agent_model, has_agent), (proposer_model, has_proposer)) if has]
        gateway_spec(experiment, *models)
        for model in () if dry_run else models:
            model.key()
    except InputError:
        # The command is about to be refused, and its error is better left to stand alone.
        return
    for name, price in {model.name: model.price for model in models}.items():
        if warning := shutdown_warning(name, datetime.now(UTC).date()):
            warn(warning)
        if price.source and not dry_run:
            say(f"{name}: {price_words(price)}.")
