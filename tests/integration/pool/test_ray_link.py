"""The byte stream to an actor. Tasks stand in for Ray's calls, and start in any order, as those may."""

import asyncio
import random
import socket
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.abc import UNIXSocketStream
from anyio.streams.buffered import BufferedByteStream


@asynccontextmanager
async def linked(failing_turn=None):
    """The orchestrator's stream, the node's, and the calls that have been made."""
    # Ray takes seconds to import.
    from ray.exceptions import RayError

    from readproof.orchestrator.pool.executors.ray.link import ActorEnd, CallingEnd

    ours, theirs = [await UNIXSocketStream.from_socket(end) for end in socket.socketpair()]
    actor, calls, chance = ActorEnd(ours), [], random.Random(0)

    async def exchange(turn, data, waits):
        for _ in range(chance.randrange(30)):
            await anyio.lowlevel.checkpoint()
        if turn == failing_turn:
            raise RayError
        return await actor.exchange(turn, data, waits)

    def started(work):
        calls.append(asyncio.create_task(work))
        return calls[-1]

    link = CallingEnd(lambda *arguments: started(exchange(*arguments)), lambda: started(actor.close()))
    with anyio.fail_after(60):
        async with theirs, link:
            yield BufferedByteStream(link), BufferedByteStream(theirs), calls
        await asyncio.wait(calls)


async def test_a_message_and_its_answer_take_one_call():
    async with linked() as (link, node, calls):
        for _ in range(10):
            await link.send(b"ping")
            assert await node.receive_exactly(4) == b"ping"
            await node.send(b"pong")
            assert await link.receive_exactly(4) == b"pong"
        assert len(calls) == 10


async def test_bytes_keep_their_order_in_both_directions():
    pieces = [bytes([number]) * (1_500_000 if number % 50 == 0 else number) for number in range(200)]
    whole = b"".join(pieces)

    async def write(stream):
        for piece in pieces:
            await stream.send(piece)

    async def read(stream):
        assert await stream.receive_exactly(len(whole)) == whole

    async with linked() as (link, node, _), anyio.create_task_group() as tasks:
        for stream in (link, node):
            tasks.start_soon(write, stream)
            tasks.start_soon(read, stream)


async def test_calls_do_not_pile_up_while_the_node_is_silent():
    async with linked() as (link, node, calls):
        for _ in range(50):
            await link.send(b"x")
        assert await node.receive_exactly(50) == b"x" * 50
        assert sum(not call.done() for call in calls) == 2


@pytest.mark.parametrize("turn", [0, 1, 2])
async def test_a_lost_call_ends_the_stream(turn):
    async with linked(failing_turn=turn) as (link, _, _):
        for _ in range(turn + 1):
            await link.send(b"x")
        with pytest.raises(anyio.EndOfStream):
            await link.receive()
