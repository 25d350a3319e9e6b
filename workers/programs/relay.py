"""A program's way to the gateway, which tells the worker of each model call before it is made."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

import anyio
import h11
from anyio.abc import SocketListener, SocketStream

from readproof.common.process.ports import HOST
from readproof.common.rpc import CLOSED
from readproof.workers.sandbox.wire.messages import RequestReader


async def relay_calls(
    listener: socket.socket,
    gateway_url: str,
    before_call: Callable[[], Awaitable[None]],
    on_refusal: Callable[[], None],
) -> None:
    """Pass every byte on unchanged, until cancelled. A call waits for `before_call`."""
    gateway_port = urlsplit(gateway_url).port or 80

    async def carry_requests(program: SocketStream, gateway: SocketStream) -> None:
        requests = RequestReader()
        with suppress(*CLOSED, h11.RemoteProtocolError):
            async for data in program:
                for part in requests.feed(data):
                    if isinstance(part, bytes):
                        await gateway.send(part)
                    elif _asks_model(part):
                        await before_call()
        with suppress(*CLOSED):
            await gateway.send_eof()

    async def carry(program: SocketStream) -> None:
        with suppress(*CLOSED):
            async with (
                program,
                await anyio.connect_tcp(HOST, gateway_port) as gateway,
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(carry_requests, program, gateway)
                with suppress(*CLOSED):
                    async for data in gateway:
                        if data.startswith(b"HTTP/1.1 400 "):
                            on_refusal()
                        await program.send(data)
                tasks.cancel_scope.cancel()

    async with await SocketListener.from_socket(listener) as accepting:
        await accepting.serve(carry)


def _asks_model(request: h11.Request) -> bool:
    """Each provider's route for counting a prompt ends in "tokens"."""
    return request.method == b"POST" and not request.target.partition(b"?")[0].lower().endswith(b"tokens")
