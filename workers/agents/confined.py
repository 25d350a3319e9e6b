"""A Python agent in a process of its own: the worker's end, and as a module to run, the agent's end."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from msgspec import Struct

from readproof.common.concurrency import task_group
from readproof.common.errors import last_lines
from readproof.common.process.managed import PYTHON_MODULE, ManagedProcess
from readproof.common.process.reaper import take_standard_input
from readproof.common.rpc import PeerGone, RpcChannel, Send
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.workers.agents.base import Briefing, Importable
from readproof.workers.agents.guarded import Answer, GuardedAgent
from readproof.workers.confinement.place import Place


class _Start(Struct, frozen=True, tag=True):
    """The request to be this agent."""

    source: Importable
    briefing: Briefing


class _Decide(Struct, frozen=True, tag=True):
    """The request for the agent's answer to a screen."""

    screen: Screen


class ConfinedAgent:
    """The worker's end of an agent in another process. It answers as a `GuardedAgent` does."""

    def __init__(self, channel: RpcChannel, process: ManagedProcess) -> None:
        self._channel = channel
        self._process = process

    async def answer(self, screen: Screen) -> Answer:
        try:
            return await self._channel.ask(_Decide(screen), Answer)
        except PeerGone:
            detail = f"the agent exited with {await self._process.wait()}: {last_lines(self._process.output())}"
            return Answer(termination=Termination("agent_crash", detail=detail))


@asynccontextmanager
async def open_confined_agent(source: Importable, briefing: Briefing, place: Place) -> AsyncIterator[ConfinedAgent]:
    ours, theirs = socket.socketpair()
    channel = RpcChannel("the agent's process", None, _refuse)
    with ours:
        with theirs:
            process = place.start([*PYTHON_MODULE, __name__], Path(source.folder or "/"), {}, {0: theirs.fileno()})
        async with process, task_group() as tasks:
            tasks.start_soon(channel.serve, ours)
            await channel.tell(_Start(source, briefing))
            yield ConfinedAgent(channel, process)
            tasks.cancel_scope.cancel()


async def _refuse(request: None, send: Send) -> None:
    """The agent's process may ask nothing of the worker."""


class _Host:
    """The agent's end: the handler of the worker's requests."""

    _agent: GuardedAgent

    async def handle(self, request: _Start | _Decide, send: Send) -> Answer | None:
        if isinstance(request, _Decide):
            return await self._agent.answer(request.screen)
        self._agent = GuardedAgent(request.source, request.briefing)
        return None


if __name__ == "__main__":
    anyio.run(RpcChannel("the worker", _Start | _Decide, _Host().handle).serve, take_standard_input())
