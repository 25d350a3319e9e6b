"""What an outpost lets through, with a real worker behind it and the test as its orchestrator."""

import json
import socket

import anyio

from readproof.common.digests import digest_bytes
from readproof.common.errors import PlatformError
from readproof.common.rpc import Channel
from readproof.mockmed.tasks import MockMed
from readproof.orchestrator.pool.executors.local import LocalExecutor, Needs
from readproof.orchestrator.pool.executors.ray.node_proxy import NodeProxy
from readproof.orchestrator.pool.executors.ray.protocol import Begin, FromNodeProxy
from readproof.scorer.reward.protocol import Fetch
from readproof.scorer.stores.kinds import RemoteStore
from readproof.workers.protocol import Probe, Register, WorkerConfig
from testkit.command import descendants


async def test_a_copy_is_read_only_with_the_credential_and_only_while_it_lives():
    heard = []

    async def read(job, credential):
        try:
            heard.append(sorted(json.loads(await line.ask(Fetch(job, credential), bytes))["tables"]))
        except PlatformError as error:
            heard.append(str(error).rpartition(": ")[2])

    async def handle(message):
        if isinstance(message, Register):
            heard.append(message.stores)
            await read(message.job, "a guess")
            await read(message.job, "open sesame")

    ours, theirs = socket.socketpair()
    line = Channel(ours, "the outpost", FromNodeProxy, handle)
    machine = await LocalExecutor.prepare(
        Needs("run", WorkerConfig(MockMed.app, {}, frames=False), None, contained=False)
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(NodeProxy(machine, theirs).serve)
        tasks.start_soon(line.serve)
        await line.tell(Begin())
        await line.tell(Probe(7, {"variant": "plain", "seed": 0}, digest_bytes(b"open sesame")))
        await read(7, "open sesame")
        ours.shutdown(socket.SHUT_RDWR)
    assert heard == [
        (RemoteStore(7),),
        "that is not the read-back credential",
        ["encounters", "patients", "referrals"],
        "its rollout is over",
    ]
    assert descendants() == []
