"""A gateway in this process, in front of the mock provider."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache

import anyio
import httpx
import pytest

from readproof.common.logs import open_log
from readproof.journal.ledger import Payer, read_ledger
from readproof.journal.meta import Limits
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Done, Step
from readproof.orchestrator import PlatformError, load_experiment
from readproof.orchestrator.config.models import agent_model, gateway_spec
from readproof.orchestrator.gateway.budget.ledger import Ledger
from readproof.orchestrator.gateway.dialects.chat import Chat, Message
from readproof.orchestrator.gateway.endpoint import Endpoint, open_gateway
from readproof.orchestrator.gateway.gateway import Gateway
from readproof.orchestrator.runner.metering import Meter

HELLO = Chat("", (Message("user", ("Hello?",)),), 100)
# The reservation for HELLO: 2,000 tokens in at 1.25 times $3, and 100 out at $15, for a million.
BOUND = Decimal("0.009")
# A latency that lasts until the test sets `provider.released`.
UNTIL_RELEASED = 600

# For each dialect, the provider that speaks it.
PROVIDERS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "gemini"}

# Loading the certificates takes longer than most of these tests.
_ssl_context = cache(httpx.create_ssl_context)


@pytest.fixture
def connect(provider, tmp_path, monkeypatch):
    """Opens a gateway that retries at once, and gives it with a function that opens accounts."""
    provider.brain = lambda prompt: "Hello."
    monkeypatch.setattr(httpx, "create_ssl_context", _ssl_context)
    path = tmp_path / "ledger.jsonl"

    @asynccontextmanager
    async def opened(kind="openai", *, served=False, **settings):
        experiment = load_experiment(**provider.settings(kind, **{"max_spend": 10} | settings))
        model = agent_model(experiment)
        spec = replace(gateway_spec(experiment, model), backoff_seconds=0)
        async with AsyncExitStack() as stack:
            log = stack.enter_context(open_log(tmp_path / "log.jsonl"))
            if served:
                gateway = await stack.enter_async_context(open_gateway(spec, path, log))
            else:
                gateway = Gateway(spec, stack.enter_context(closing(Ledger(path, spec.cap, spec.recorded))), log)
                stack.push_async_callback(gateway.close)
            yield gateway, lambda: gateway.open_account(Payer("test"), model)
        totals = read_ledger(path)
        assert totals.open_reservations == {}
        assert totals.spent == gateway.ledger.spent
        assert gateway.ledger.reserved == 0

    return opened


def request(dialect, text="Hi", *, stream=False, **fields):
    """The path and the body of the plainest request in a dialect."""
    if dialect == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/theirs:{method}", {"contents": [{"role": "user", "parts": [{"text": text}]}]} | fields
    messages = [{"role": "user", "content": text}]
    path, body = {
        "chat": ("/v1/chat/completions", {"messages": messages}),
        "responses": ("/v1/responses", {"input": messages}),
        "messages": ("/v1/messages", {"messages": messages, "max_tokens": 100}),
    }[dialect]
    return path, {"model": "theirs"} | body | ({"stream": True} if stream else {}) | fields


class Agent:
    """A rollout's agent, which calls the gateway's endpoint with no server between them."""

    def __init__(self, gateway, account):
        self.meter = Meter(gateway, account().model, Payer("test", "run", "case"))
        self.account = gateway.accounts[self.meter.access.token]
        transport, headers = httpx.ASGITransport(Endpoint(gateway)), {"authorization": f"Bearer {self.account.token}"}
        self.http = httpx.AsyncClient(transport=transport, base_url="http://gateway", headers=headers)

    async def ask(self, dialect, text="Hi", headers=None, **fields):
        path, body = request(dialect, text, **fields)
        return await self.http.post(path, json=body, headers=headers)

    def report(self, said):
        self.meter.priced(Step(1, Screen("", "", ""), Done(said), "", 0))

    async def end(self, cause="agent_crash", said=None):
        return (await self.meter.close(Termination(cause, said), Limits(30, 600)))[0]


def events(response):
    return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data: {")]


async def until(condition):
    with anyio.fail_after(60):
        while not condition():  # noqa: ASYNC110 - the mock lives in other threads
            await anyio.sleep(0.002)


class Clock:
    """The running event loop's clock, which a test can move forwards instead of waiting."""

    def __init__(self, monkeypatch):
        loop = asyncio.get_running_loop()
        real, self.skipped = loop.time, 0
        monkeypatch.setattr(loop, "time", lambda: real() + self.skipped)

    async def skip(self, seconds):
        """Returns once every task has done what the new time allows."""
        await anyio.wait_all_tasks_blocked()
        self.skipped += seconds
        await anyio.sleep(0.001)
        await anyio.wait_all_tasks_blocked()


async def storm(gateway, account, callers=12):
    """Call until refused, from many tasks at once."""

    async def caller():
        mine = account()
        with suppress(PlatformError):
            for _ in range(100):
                await gateway.call(mine, HELLO)

    async with anyio.create_task_group() as tasks:
        for _ in range(callers):
            tasks.start_soon(caller)
