"""Under --scrub, a name reaches no provider in any dialect, and the official SDKs still hear it back."""

import json

import anyio
import pytest

from tests.support.sdks import CONVERSATIONS, look_up

PROVIDERS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "gemini"}


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("dialect", CONVERSATIONS)
async def test_a_planted_name_reaches_no_provider(connect, provider, dialect, stream):
    # The name is in a question, a tool's description, thinking, a call's arguments, its result and the answer.
    # JSON inside a string may write its "ë" as an escape.
    name = "Zoë Okafor"
    provider.decide, provider.typed = look_up, True
    async with connect(PROVIDERS[dialect], served=True, scrub=True, send_unscrubbed=None) as (gateway, account):
        gateway.declare_sensitive(mine := account(), [name])
        root = gateway.url.removesuffix("/v1")
        heard = await anyio.to_thread.run_sync(CONVERSATIONS[dialect], root, mine.token, name, stream)
    assert heard.arguments == {"who": name}
    assert heard.text == f"I heard: {name} is in room 4."
    assert [(call.request.dialect, call.status) for call in provider.calls] == [(dialect, 200)] * 2
    sent = json.dumps([(call.path, call.headers, call.body) for call in provider.calls]).replace("\\\\", "\\")
    assert "Okafor" not in sent
    assert "Zo\\u00eb" not in sent
    assert mine.spent == provider.bill
