"""The model agent on screens that a test makes up."""

import json
from itertools import pairwise

import pytest
from msgspec.structs import replace

from readproof.journal.harness import Harness
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, Done, Reload, Type
from readproof.workers.agents import model
from readproof.workers.agents.base import Briefing, GatewayAccess
from readproof.workers.agents.conversation import REMEMBERED_BYTES
from testkit.provider import texts
from tests.support.gateway import connect  # noqa: F401

FORM = Screen("/new", "Form", "Note\n0 of 200", (Control(1, "textbox", "Note"), Control(2, "button", "Save")))
FILLED = replace(FORM, text="Note\n2 of 200", controls=(Control(1, "textbox", "Note", "Hi"), FORM.controls[1]))
FILL_AND_SAVE = {"actions": [{"do": "type", "control": 1, "text": "Hi"}, {"do": "click", "control": 2}]}
RELOAD = {"actions": [{"do": "reload"}]}


@pytest.fixture
async def agent(provider, connect):  # noqa: F811
    """Makes an agent whose model gives these replies, and after them always reloads."""

    def make(*replies):
        left = iter(replies)
        provider.brain = lambda prompt: json.dumps(next(left, RELOAD))
        access = GatewayAccess(gateway.url, account().token)
        return model.ModelGuiAgent(Briefing("Say hi.", Harness({"AGENTS.md": "Take care."}), {}, access))

    # A client belongs to one event loop, and each test has its own.
    model._client.cache_clear()
    async with connect(served=True) as (gateway, account), model._client():
        yield make
    model._client.cache_clear()


async def actions(agent, *screens):
    return [(await agent.decide(screen)).action for screen in screens]


async def test_one_reply_fills_a_form_and_saves_it(agent, provider):
    assert await actions(agent(FILL_AND_SAVE), FORM, FILLED) == [Type(1, "Hi"), Click(2)]
    assert len(provider.calls) == 1
    assert provider.calls[0].body["store"] is False


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"error": "it is read-only"}, "that action failed"),
        ({"url": "/other"}, "the screen changed"),
        ({"text": "Note\nThat note exists already"}, "the screen changed"),
        ({"controls": (FORM.controls[0], Control(2, "button", "Delete"))}, "the screen changed"),
    ],
)
async def test_the_rest_of_a_reply_is_dropped_if_it_was_meant_for_another_screen(agent, provider, change, why):
    assert await actions(agent(FILL_AND_SAVE), FORM, replace(FILLED, **change)) == [Type(1, "Hi"), Reload()]
    assert f"not carried out, since {why}" in texts(provider.calls[1].body)[-1]


async def test_a_click_that_changes_only_a_number_has_changed_the_screen(agent):
    twice = {"actions": [{"do": "click", "control": 2}] * 2}
    assert await actions(agent(twice), FORM, FILLED) == [Click(2), Reload()]


async def test_a_model_sees_the_result_before_it_reports(agent):
    done = {"do": "done", "report": "saved"}
    replies = {"actions": [{"do": "click", "control": 2}, done]}, RELOAD, {"actions": [done]}
    assert await actions(agent(*replies), FORM, FORM, FORM) == [Click(2), Reload(), Done("saved")]


async def test_a_reply_with_one_action_works_and_one_with_none_is_sent_back(agent):
    mine = agent({"reason": "So.", "action": {"do": "click", "control": 2}}, {"actions": []})
    assert await actions(mine, FORM) == [Click(2)]
    assert "`actions` is missing or empty" in (await mine.decide(FORM)).problem


async def test_what_an_action_led_to_is_remembered_after_its_screen_is_gone(agent, provider):
    await actions(agent(FILL_AND_SAVE), FORM, FILLED, Screen("/save", "Error", "Timed out"), FORM, FORM)
    *earlier, now = texts(provider.calls[-1].body)
    assert any("on button Save.\nError (/save) showed this new text:\nTimed out" in text for text in earlier)
    assert "Timed out" not in now


async def test_a_long_rollout_has_a_bounded_prompt_whose_start_seldom_changes(agent, provider):
    await actions(agent(), *(replace(FORM, text=f"Page {number} " * 400) for number in range(60)))
    prefixes = ["".join(texts(call.body)[:-1]) for call in provider.calls]
    assert max(map(len, prefixes)) < REMEMBERED_BYTES + len(prefixes[0])
    assert 1 <= sum(not later.startswith(earlier) for earlier, later in pairwise(prefixes)) <= 4
