"""Listed prices, and the defaults that follow from a price."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import genai_prices
import msgspec
import pytest
from genai_prices.data import providers
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.journal.ledger import FORMAT, LedgerHeader, Price
from readproof.orchestrator import load_experiment
from readproof.orchestrator.config.models import agent_model, gateway_spec, proposer_model
from readproof.orchestrator.config.shutdowns import shutdown_warning
from readproof.orchestrator.gateway.budget.prices import listed_price
from readproof.orchestrator.search.plan import claim_search, plan_search
from testkit.command import in_process

MINI = {"model": "openai/gpt-5.4-mini", "max_spend": 15, "send_unscrubbed": "a test"}
SERVERS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "google": "https://generativelanguage.googleapis.com",
}


def model(**settings):
    return agent_model(load_experiment(**MINI | settings))


@pytest.mark.parametrize("provider_id", SERVERS)
def test_no_call_costs_more_by_the_lists_own_arithmetic_than_by_ours(provider_id):
    names = [info.id for provider in providers if provider.id == provider_id for info in provider.models]
    priced = {name: price for name in names if (price := listed_price(name, SERVERS[provider_id]))}
    assert len(priced) > 20
    for name, price in priced.items():
        for tokens in (5_000, 100_001, 200_000, 300_000):
            usage = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=1_000, output_tokens=500)
            theirs = genai_prices.calc_price(usage, name, provider_id=provider_id).total_price
            rates = price.at(tokens)
            assert (tokens - 1_000) * rates.input + 1_000 * rates.cached + 500 * rates.output >= theirs * 10**6, name


def test_a_long_request_is_reserved_at_its_own_tier():
    long = model(model="openai/gpt-5.4")
    assert [long.price.at(tokens).output for tokens in (272_000, 272_001)] == [15, Decimal("22.5")]
    assert long.max_cost(300_000, 0) >= 300_000 * 5 / 10**6


def test_a_price_changes_on_its_day():
    today, one = datetime.now(UTC).date(), Price(*[Decimal(1)] * 3)
    others = replace(one, input=Decimal(2), since=today), replace(one, input=Decimal(3), since=today + timedelta(2))
    assert replace(one, others=others).at(10).input == 2


@pytest.mark.parametrize("url", [None, "https://eu.api.openai.com/v1", "http://127.0.0.1:4000/v1"])
def test_a_known_model_needs_no_price(url):
    price = model(base_url=url).price
    assert (price.input, price.output, price.cached) == (Decimal("0.75"), Decimal("4.5"), Decimal("0.075"))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "openai/gpt-unheard-of"},
        {"model": "openai/whisper-1"},
        {"model": "openai/llama3", "base_url": "http://localhost:11434/v1"},
        {"base_url": "https://reseller.example/v1"},
        {"base_url": "https://api.openai.com.reseller.example/v1"},
    ],
    ids=str,
)
def test_a_price_that_cannot_be_known_is_asked_for(settings):
    with pytest.raises(InputError, match=r"has no price .* give --price IN,OUT"):
        model(**settings)


def test_a_proposer_has_its_own_listed_price_and_a_given_price_wins():
    experiment = load_experiment(**MINI, price="1,2", proposer_model="anthropic/claude-sonnet-5")
    assert agent_model(experiment).price == Price(Decimal(1), Decimal(2), Decimal(1))
    assert proposer_model(experiment).price.cache_write == Decimal("2.5")


def test_a_resume_keeps_the_listed_prices_that_it_began_with(tmp_path):
    experiment = load_experiment(**MINI, runs=tmp_path, run_id="r")
    ((place, listed),) = gateway_spec(experiment, agent_model(experiment)).prices.items()
    earlier = replace(listed, input=Decimal(9), source="an earlier list")
    (tmp_path / "r").mkdir()
    header = LedgerHeader(FORMAT, "", Decimal(15), {}, {place: earlier})
    (tmp_path / "r/ledger.jsonl").write_bytes(msgspec.json.encode(header) + b"\n")
    assert agent_model(experiment).price == earlier
    assert agent_model(replace(experiment, model="openai/gpt-5.4")).price.input == Decimal("2.5")


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({}, 16_384),
        ({"max_spend": 0.25}, 4_096),
        ({"max_spend": 0.001}, 512),
        ({"price": "0,0", "max_spend": 0}, 4_096),
        ({"max_spend": 0.001, "max_output_tokens": 30_000}, 30_000),
    ],
    ids=str,
)
def test_the_default_limit_on_replies_fits_the_cap(settings, tokens):
    assert model(**settings).max_output_tokens == tokens


def test_a_search_keeps_the_limit_on_replies_that_it_began_with(tmp_path):
    settings = MINI | {"runs": tmp_path, "run_id": "s"}
    plan = plan_search(load_experiment(**settings, max_output_tokens=512))
    with claim_search(plan):
        plan.folder.replies.mkdir()
    assert plan_search(load_experiment(**settings)).settings == json.loads(plan.folder.setup.read_text())["settings"]


@pytest.mark.parametrize(
    ("name", "day", "words"),
    [
        ("openai/gpt-4.1-mini", date(2026, 6, 1), None),
        ("openai/gpt-4.1-mini-2025-04-14", date(2027, 1, 1), "shuts down on 2027-01-14"),
        ("anthropic/claude-sonnet-4-5-20250929", date(2026, 11, 30), "past its shutdown date, 2026-11-30"),
        ("openai/gpt-5.4-mini", date(2027, 6, 1), None),
    ],
)
def test_a_shutdown_is_warned_of(name, day, words):
    warning = shutdown_warning(name, day)
    assert words in warning if words else warning is None


def dry_run(command, *flags):
    done = in_process(command, "--scrub", "--max-spend=15", "--dry-run", *flags)
    assert done.returncode == 0, done.stderr
    return done


def test_a_dry_run_shows_the_listed_price_and_warns_of_a_shutdown(runs):
    done = dry_run("run", "--model=openai/gpt-5-mini")
    assert "$0.25 in and $2 out, $0.025 cached for a million tokens, as listed in genai-prices" in done.stdout
    assert "past its shutdown date" in done.stderr


@pytest.mark.parametrize(
    ("flags", "calls"),
    [((), 600), (("--max-rollout-calls=5",), 30), (("--max-steps=2",), 600), (("--max-steps=50",), 900)],
)
def test_a_dry_run_counts_a_programs_calls_by_their_own_limit(runs, flags, calls):
    assert (
        f"at most {calls} before" in dry_run("run", f"--model={MINI['model']}", "--agent-command=true", *flags).stdout
    )


def test_the_expected_cost_follows_from_the_method_that_is_stated(runs):
    flags = ("--model=openai/x", "--price=1,10", "--max-steps=5", "--max-input-tokens=2000", "--reasoning-effort=none")
    shown = dry_run("run", *flags, "--agent-command=true", "--max-rollout-calls=5", "--repeats=1000").stdout
    assert "$0.0150 for a rollout, assuming 5 calls of 2,000 tokens in and 100 out" in shown
    assert "about $90.00, but the cap pays for only about 1000 cases" in shown
    assert "for a round; races and the held-out runs add to it" in dry_run("search", *flags).stdout
