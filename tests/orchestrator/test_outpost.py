"""What an outpost lets through, with a real worker behind it and the test as its orchestrator."""

import json
import socket

import anyio

from readproof.mockmed.tasks import MockMed
from readproof.orchestrator.cluster.outpost import Outpost
from readproof.orchestrator.cluster.protocol import Begin, FromOutpost
from readproof.orchestrator.fleet.machine import Machine, Needs
from readproof.scorer.channel import Channel
from readproof.scorer.digests import digest_bytes
from readproof.scorer.errors import PlatformError
from readproof.scorer.reward.protocol import Fetch
from readproof.scorer.stores.kinds import FarStore
from readproof.workers.protocol import Kit, Probe, Register
from tests.support.command import descendants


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
    line = Channel(ours, "the outpost", FromOutpost, handle)
    machine = await Machine.prepare(Needs("run", Kit(MockMed.app, {}, frames=False), None, contained=False))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(Outpost(machine, theirs).serve)
        tasks.start_soon(line.serve)
        await line.tell(Begin())
        await line.tell(Probe(7, {"variant": "plain", "seed": 0}, digest_bytes(b"open sesame")))
        await read(7, "open sesame")
        ours.shutdown(socket.SHUT_RDWR)
    assert heard == [
        (FarStore(7),),
        "that is not the read-back credential",
        ["encounters", "patients", "referrals"],
        "its rollout is over",
    ]
    assert descendants() == []
