"""The gateway as an agent on a Ray node sees it. A socket pair stands in for Ray, which only carries the bytes."""

import socket
from types import SimpleNamespace

import anyio
import httpx

from readproof.common.rpc import RpcChannel
from tests.support.gateway import request, until


async def test_a_node_carries_each_routes_key_headers_query_and_stream(connect, provider):
    # Ray takes seconds to import.
    from readproof.orchestrator.pool.executors.ray.actor import NodeProxy
    from readproof.orchestrator.pool.executors.ray.executor import RayExecutor
    from readproof.orchestrator.pool.executors.ray.protocol import FromNodeProxy

    provider.brain = lambda prompt: "A reply that is long enough to stall in the middle of its text. " * 3
    provider.meddle = lambda call: setattr(call, "drip", call.number == 1)
    ours, theirs = socket.socketpair()
    proxy = NodeProxy(SimpleNamespace(new_worker=lambda log: None))
    async with connect("anthropic") as (gateway, account), anyio.create_task_group() as tasks:
        executor = RayExecutor(None, gateway, anyio.Event(), gateway.log)
        channel = RpcChannel("a node", FromNodeProxy, executor.call_gateway)
        tasks.start_soon(channel.serve, ours)
        tasks.start_soon(proxy.serve, theirs)
        await until(lambda: hasattr(proxy, "_origin"))
        token, beta = account().token, {"anthropic-beta": "computer-use-2025-11-24"}
        async with httpx.AsyncClient(base_url=proxy._origin, verify=False, trust_env=False, timeout=60) as http:
            path, body = request("messages", stream=True)
            async with http.stream("POST", path, json=body, headers=beta | {"x-api-key": token}) as response:
                lines = response.aiter_lines()
                while "text_delta" not in await anext(lines):
                    pass
                provider.released.set()
                assert "event: message_stop" in [line async for line in lines]
            path, body = request("gemini", stream=True)
            assert (await http.post(f"{path}&key={token}", json=body)).text.startswith("data: ")
            refused = await http.post(path, json=body)
        tasks.cancel_scope.cancel()
    assert provider.calls[0].headers.items() >= beta.items()
    assert (refused.status_code, refused.headers["x-should-retry"]) == (401, "false")
    assert gateway.ledger.spent == provider.bill
