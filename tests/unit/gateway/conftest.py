from contextlib import asynccontextmanager

import pytest

from readproof.common.logs import open_log
from readproof.journal.ledger import Payer, read_ledger
from readproof.orchestrator import load_experiment
from readproof.orchestrator.config.models import agent_model, gateway_spec
from readproof.orchestrator.gateway.endpoint import open_gateway


@pytest.fixture
def gateway(provider, tmp_path):
    """Opens a gateway to the mock, and gives it with a function that opens accounts."""
    provider.brain = lambda prompt: "Hello."

    @asynccontextmanager
    async def opened(kind="openai", **settings):
        experiment = load_experiment(**provider.settings(kind, **{"max_spend": 10} | settings))
        model = agent_model(experiment)
        with open_log(tmp_path / "log.jsonl") as log:
            async with open_gateway(gateway_spec(experiment, model), tmp_path / "ledger.jsonl", log) as gateway:
                yield gateway, lambda: gateway.open_account(Payer("test"), model)
        totals = read_ledger(tmp_path / "ledger.jsonl")
        assert (totals.open_reservations, gateway.ledger.reserved, totals.spent) == ({}, 0, gateway.ledger.spent)

    return opened
