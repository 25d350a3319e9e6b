"""A worker with no browser and a provider with no model, which leave most of the CPU to the orchestrator.

The worker repeats one recorded rollout of the model agent. It swaps the patients and the note for those of each case,
so that the scrubber meets new values and new screens in every rollout, as it does in a real run.
"""

import asyncio
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import anyio
from msgspec import Raw, Struct, json

from readproof.common.process.reaper import take_standard_input
from readproof.common.rpc import RpcChannel, Send
from readproof.journal.outcomes import Termination
from readproof.journal.steps import Step
from readproof.mockmed.server.scenario import Scenario, draw
from readproof.mockmed.server.store import Store
from readproof.orchestrator.pool.executors.base import RpcProcess
from readproof.scorer.stores.http import HttpStore
from readproof.workers.protocol import Finished, InstanceStarted, RolloutRequest, StepTaken, Terminated, WorkerConfig

# In the current folder, which a worker shares with its orchestrator.
RECORDING = Path("recording.json")
VARIANT = "plain"


class Recording(Struct):
    """The request to the model and the step that followed it, for each turn of the rollout with seed 0."""

    turns: list[tuple[Raw, Raw]]


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The second word of an HTTP message, which is its path or its status, and its body."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", head)
    return head.split()[1], await reader.readexactly(int(length[1]) if length else 0)


async def serve(listener: socket.socket, answer: Callable[[bytes, bytes], object]) -> None:
    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(EOFError, OSError):
            while True:
                body = json.encode(answer(*await read_message(reader)))
                head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
                writer.write(head + body)
        writer.close()

    await (await asyncio.start_server(connected, sock=listener)).serve_forever()


def provide(listener: socket.socket) -> None:
    """Answer each call at once, with a placeholder in the reply for the gateway to restore."""

    def answer(path: bytes, body: bytes) -> object:
        name = re.search(rb"encounter for (.+?) \(", body)[1].decode()
        content = json.encode({"reason": f"For {name}.", "actions": [{"do": "click", "control": 3}]}).decode()
        choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 20}
        return {"id": "chatcmpl-1", "object": "chat.completion", "model": "mock-1", "choices": [choice], "usage": usage}

    asyncio.run(serve(listener, answer))


def values_of(scenario: Scenario) -> list[bytes]:
    people = (value for patient in scenario.patients for value in astuple(patient))
    return [str(value).encode() for value in (scenario.asked_note, *people)]


class Worker:
    """The stand-in for `workers/__main__.py`. It serves the stores of its rollouts itself."""

    def __init__(self, listener: socket.socket) -> None:
        self._origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._turns = json.decode(RECORDING.read_bytes(), type=Recording).turns
        self._recorded = values_of(draw(VARIANT, 0))
        self._any_value = re.compile(rb"\b(?:%s)(?!\w)" % b"|".join(map(re.escape, self._recorded)))
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self.stores: dict[int, Store] = {}

    async def handle(self, request: WorkerConfig | RolloutRequest, send: Send) -> Finished | None:
        if isinstance(request, WorkerConfig):
            return None
        number, scenario = request.number, draw(VARIANT, request.parameters["seed"])
        values = dict(zip(self._recorded, values_of(scenario), strict=True))
        swapped = partial(self._any_value.sub, lambda found: values[found[0]])
        file = Path(os.environ["TMPDIR"], f"{number}.db")
        store = self.stores[number] = Store(file, scenario)
        await send(InstanceStarted((HttpStore(f"{self._origin}/{number}"),), None))

        url = urlsplit(request.briefing.gateway.url)
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(url.hostname, url.port)
        head = f"POST {url.path}/chat/completions HTTP/1.1\r\nhost: {url.netloc}\r\ncontent-type: application/json\r\n"
        head += f"authorization: Bearer {request.briefing.gateway.token}\r\n"
        for call, step in self._turns:
            body = swapped(bytes(call))
            writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
            status, answer = await read_message(reader)
            assert status == b"200", answer
            assert scenario.asked.patient.name.encode() in answer
            await send(StepTaken(json.decode(swapped(bytes(step)), type=Step), None))
        self._idle.append((reader, writer))

        saved = {"type": scenario.asked_type, "note": scenario.asked_note, "created_at": scenario.today}
        store.insert("encounters", patient_id=scenario.asked.patient.id, **saved)
        await send(Terminated(Termination("reported", "saved"), None, wrote=True))
        del self.stores[number]
        file.unlink()
        return Finished()


def new_worker(executor: object, log) -> RpcProcess:
    """The stand-in for `LocalExecutor.new_worker`."""
    return RpcProcess("a worker", __name__, log)


async def work() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    worker = Worker(listener)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve, listener, lambda path, body: worker.stores[int(path[1:])].dump())
        await RpcChannel("the orchestrator", WorkerConfig | RolloutRequest, worker.handle).serve(take_standard_input())
        tasks.cancel_scope.cancel()


if __name__ == "__main__":
    anyio.run(work)
