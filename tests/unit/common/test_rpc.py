"""Requests and streamed requests between two channels."""

import socket
from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec import Struct

from readproof.common.errors import InputError, PlatformError
from readproof.common.rpc import PeerGone, RpcChannel


class Number(Struct, tag=True):
    value: int


@asynccontextmanager
async def connected(handler):
    ours, theirs = socket.socketpair()
    caller = RpcChannel("the peer", None, None)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(caller.serve, ours)
        tasks.start_soon(RpcChannel("the caller", Number, handler).serve, theirs)
        yield caller, theirs
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize(("raised", "heard"), [(InputError("bad", "log"), InputError), (OSError("bad"), PlatformError)])
async def test_an_error_keeps_its_kind_and_spoils_no_other_request(raised, heard):
    async def handler(request, send):
        if not request.value:
            raise raised
        return request.value * 2

    async with connected(handler) as (caller, _):
        with pytest.raises(heard, match="bad"):
            await caller.tell(Number(0))
        assert await caller.ask(Number(4), int) == 8


async def test_the_sender_of_an_event_waits_until_the_next_is_asked_for():
    order = []

    async def handler(request, send):
        for value in range(request.value):
            await send(Number(value))
            order.append(f"after {value}")
        return Number(-1)

    async with connected(handler) as (caller, _), caller.stream(Number(2), Number) as receive:
        while (value := (await receive()).value) >= 0:
            await caller.ping()
            order.append(f"handled {value}")
    assert order == ["handled 0", "after 0", "handled 1", "after 1"]


async def test_a_deadline_during_a_send_loses_no_event():
    async def handler(request, send):
        with deadline:
            await send(Number(1))
        await send(Number(2))

    deadline = anyio.CancelScope()
    async with connected(handler) as (caller, _), caller.stream(Number(0), Number) as receive:
        assert await receive() == Number(1)
        deadline.cancel()
        await caller.ping()
        await caller.ping()
        with anyio.fail_after(10):
            assert await receive() == Number(2)


async def test_leaving_a_stream_cancels_its_handler_and_waits_for_its_clean_up():
    done = []

    async def handler(request, send):
        try:
            await send(Number(1))
            done.append("went on")
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.01)
            done.append("cleaned up")

    async with connected(handler) as (caller, _):
        async with caller.stream(Number(0), Number) as receive:
            await receive()
        assert done == ["cleaned up"]


async def test_a_peer_that_hangs_up_fails_every_request_by_name():
    async def handler(request, send):
        theirs.shutdown(socket.SHUT_RDWR)
        await anyio.sleep_forever()

    async with connected(handler) as (caller, theirs):
        for _ in range(2):
            with pytest.raises(PeerGone, match="the peer ended unexpectedly"):
                await caller.tell(Number(0))
