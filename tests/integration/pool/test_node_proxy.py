"""What a node's proxy lets through, with a real worker behind it and the test as its orchestrator."""

import json
import socket

import anyio
import pytest

from readproof.common.digests import digest_bytes
from readproof.common.errors import PlatformError
from readproof.common.rpc import RpcChannel
from readproof.journal.harness import Harness
from readproof.journal.meta import Limits
from readproof.orchestrator.pool.executors.local import LocalExecutor
from readproof.orchestrator.pool.executors.ray.actor import NodeProxy
from readproof.orchestrator.pool.executors.ray.protocol import FromNodeProxy
from readproof.scorer.reward.protocol import ReadRemoteStore
from readproof.scorer.stores.kinds import RemoteStore
from readproof.workers.agents.base import Briefing, Importable
from readproof.workers.protocol import RolloutEvent, RolloutRequest, WorkerConfig
from testkit.command import descendants
from tests.support.toy import TOY_APP


async def test_an_instance_is_read_only_with_the_credential_and_only_while_it_lives():
    async def read(credential):
        return json.loads(await channel.ask(ReadRemoteStore(7, credential), bytes))

    async def drop_log_entries(message, send):
        pass

    earlier, (ours, theirs) = set(descendants()), socket.socketpair()
    channel, config = RpcChannel("the node", FromNodeProxy, drop_log_entries), WorkerConfig("run", TOY_APP)
    agent, briefing = Importable("nobody"), Briefing("", Harness({}))
    request = RolloutRequest(7, {"task": "good"}, digest_bytes(b"open sesame"), agent, briefing, Limits(1, 1), "none")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(NodeProxy(await LocalExecutor.prepare(config)).serve, theirs)
        tasks.start_soon(channel.serve, ours)
        await channel.tell(config)
        async with channel.stream(request, RolloutEvent) as receive:
            assert (await receive()).stores == (RemoteStore(7),)
            with pytest.raises(PlatformError, match="that is not the read-back credential"):
                await read("a guess")
            assert list((await read("open sesame"))["tables"]) == ["notes"]
        with pytest.raises(PlatformError, match="its rollout is over"):
            await read("open sesame")
        ours.shutdown(socket.SHUT_RDWR)
    assert set(descendants()) <= earlier
