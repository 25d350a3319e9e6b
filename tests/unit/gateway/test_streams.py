"""Streamed replies in each dialect: restored, passed on as they come, and cut off by either side."""

import json

import anyio
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readproof.orchestrator.gateway.dialects.anthropic import Anthropic
from readproof.orchestrator.gateway.dialects.completions import ChatCompletions
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, Redactor
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber
from readproof.orchestrator.gateway.privacy.stream import StreamRestorer
from tests.support.gateway import PROVIDERS, Agent, events, request, until

each_dialect = pytest.mark.parametrize("dialect", PROVIDERS)
LONG = "A reply that is long enough to be cut in the middle of its text. " * 3
ADDRESS = '4 "B" Road'


class Spaced:
    """A user's scrubber, whose placeholder has a space in it."""

    def __init__(self, sensitive):
        pass

    def scrub(self, text):
        return text.replace("Odile", "<the name>").replace(ADDRESS, "<the address>")

    def restore(self, text):
        return text.replace("<the name>", "Odile").replace("<the address>", ADDRESS)


@given(st.lists(st.integers(1, 9), min_size=1), st.sampled_from([PlaceholderScrubber, Spaced]))
def test_however_texts_are_split_and_interleaved_they_are_restored_whole(sizes, scrubber):
    redactor = Redactor(PrivacyPolicy(scrubber, None))
    redactor.declare(["Odile", ADDRESS])
    hidden = redactor.outbound({"text": f"Odile lives at {ADDRESS}"})["text"]
    left, dialect, sent = [hidden, json.dumps({"note": hidden})], ChatCompletions("m"), []
    restorer = StreamRestorer(dialect, redactor)
    for size in sizes * 60:
        if any(left):
            delta = {"content": left[0][:size], "tool_calls": [{"index": 0, "function": {"arguments": left[1][:size]}}]}
            sent += restorer.push({"choices": [{"delta": delta}]})
            left = [text[size:] for text in left]
    reply = dialect.reply(dialect.assembled([*sent, *restorer.finish()]))
    assert reply.text == json.loads(reply.calls[0].arguments)["note"] == f"Odile lives at {ADDRESS}"


@each_dialect
@pytest.mark.parametrize("fault", ["cut", "ends_early", "fails"])
async def test_a_stream_that_the_provider_cuts_is_an_error_and_is_charged_in_full(connect, provider, dialect, fault):
    provider.brain, provider.meddle = lambda prompt: LONG, lambda call: setattr(call, fault, True)
    async with connect(PROVIDERS[dialect], max_output_tokens=100) as (gateway, account):
        agent = Agent(gateway, account)
        *start, last = events(await agent.ask(dialect, stream=True))
        assert (await agent.end()).cause == "platform"
    assert start
    assert provider.root in last["error"]["message"]
    assert len(provider.calls) == 1
    assert provider.bill < gateway.ledger.spent == agent.account.model.max_cost(2_000, 100)
    assert gateway.halt is None


async def test_a_stream_that_fails_before_its_first_text_is_tried_again_unseen(connect, provider):
    provider.brain, provider.meddle = lambda prompt: "", lambda call: setattr(call, "fails", call.number == 1)
    async with connect("anthropic") as (gateway, account):
        kinds = [event["type"] for event in events(await Agent(gateway, account).ask("messages", stream=True))]
    assert len(provider.calls) == 2
    assert kinds.count("message_start") == kinds.count("message_stop") == 1


@each_dialect
@pytest.mark.parametrize("rollout_ends", [False, True])
async def test_text_arrives_as_it_is_made_and_an_agent_that_hangs_up_pays(connect, provider, dialect, rollout_ends):
    provider.brain, provider.meddle = lambda prompt: LONG, lambda call: setattr(call, "drip", True)
    async with connect(PROVIDERS[dialect], served=True, scrub=True, max_output_tokens=100) as (gateway, account):
        gateway.declare_sensitive(mine := account(), [])
        path, body = request(dialect, stream=True)
        origin, headers = gateway.url.removesuffix("/v1"), {"authorization": f"Bearer {mine.token}"}
        async with httpx.AsyncClient(base_url=origin, headers=headers, verify=False, trust_env=False) as http:
            with anyio.fail_after(60):
                async with http.stream("POST", path, json=body, timeout=None) as response:
                    lines = response.aiter_lines()
                    while "reply" not in await anext(lines):
                        pass
        await gateway.close_account(mine) if rollout_ends else provider.released.set()
        await until(lambda: not gateway.ledger.reserved)
    assert gateway.ledger.spent == (mine.model.max_cost(2_000, 100) if rollout_ends else provider.bill)


@pytest.mark.parametrize("asked", [False, True])
async def test_the_usage_that_the_gateway_asks_for_reaches_only_an_agent_that_did_too(connect, provider, asked):
    async with connect() as (gateway, account):
        response = await Agent(gateway, account).ask("chat", stream=True, stream_options={"include_usage": asked})
    assert any(not event["choices"] for event in events(response)) is asked
    assert response.text.endswith("data: [DONE]\n\n")
    assert gateway.ledger.spent == provider.bill


def test_a_block_that_has_ended_does_not_hold_up_the_next():
    redactor = Redactor(PrivacyPolicy(PlaceholderScrubber, None))
    redactor.declare(["Odile"])
    hidden = redactor.outbound({"text": "Odile"})["text"]
    restorer = StreamRestorer(Anthropic("m"), redactor)
    assert list(restorer.push({"type": "content_block_delta", "index": 0, "delta": {"thinking": hidden}})) == []
    thought, _ = restorer.push({"type": "content_block_stop", "index": 0})
    assert thought["delta"] == {"thinking": "Odile"}
