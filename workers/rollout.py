"""A worker's half of one rollout. `orchestrator/runner/rollout.py` is the other half."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial

from readproof.common.rpc import Send
from readproof.journal.outcomes import Termination
from readproof.workers.agent_loop import run_agent
from readproof.workers.agents.base import Briefing, Importable, Program
from readproof.workers.agents.confined import open_confined_agent
from readproof.workers.agents.guarded import GuardedAgent
from readproof.workers.caller import follow_caller
from readproof.workers.confinement.place import UNCONFINED, Place, open_confined
from readproof.workers.context import WorkerContext
from readproof.workers.drivers.base import AppTarget, Driver
from readproof.workers.episode import Episode
from readproof.workers.external import ExternalAgent
from readproof.workers.protocol import Caller, Finished, RolloutRequest


async def run_rollout(request: RolloutRequest, context: WorkerContext, send: Send) -> Finished:
    """Raises if the instance could not be started, which the orchestrator records as a platform error."""
    client = _client(request, context, send)
    async with Episode(request, context, send) as episode:
        await episode.start(client.surface, context.confinement.stated)
        termination = episode.termination
        with episode.catching_faults():
            termination = termination or await client.run(episode)
        await episode.finish(termination)
    return Finished(episode.fault, episode.leak)


def _client(request: RolloutRequest, context: WorkerContext, send: Send) -> "_Program | _Class | _Caller":
    match request.agent:
        case Program():
            return _Program(request.agent, request.briefing, context)
        case Importable():
            return _Class(request.agent, request.briefing, context)
        case Caller():
            return _Caller(context, send)


class _Program:
    """An agent that is a program. It runs in the same place as the browser or display that it drives."""

    _place: Place

    def __init__(self, program: Program, briefing: Briefing, context: WorkerContext) -> None:
        self._agent = ExternalAgent(program, briefing, context.secrets)
        self._briefing = briefing
        self._context = context

    @asynccontextmanager
    async def surface(self, target: AppTarget) -> AsyncIterator[Driver]:
        async with (
            _open_place(self._context, self._briefing, target.origin) as self._place,
            self._context.external_surface(replace(target, place=self._place)) as driver,
        ):
            yield driver

    async def run(self, episode: Episode) -> Termination:
        return await self._agent.run(episode, self._place)


class _Class:
    """An agent written in Python. Confined, it reaches the app only through the actions that it returns."""

    def __init__(self, source: Importable, briefing: Briefing, context: WorkerContext) -> None:
        self._source = source
        self._briefing = briefing
        self._context = context
        self.surface = context.surface

    async def run(self, episode: Episode) -> Termination:
        if not self._context.confinement.confines:
            return await run_agent(GuardedAgent(self._source, self._briefing), episode)
        async with (
            _open_place(self._context, self._briefing) as place,
            open_confined_agent(self._source, self._briefing, place) as agent,
        ):
            return await run_agent(agent, episode)


class _Caller:
    """An agent on the orchestrator's side of the channel."""

    def __init__(self, context: WorkerContext, send: Send) -> None:
        self.surface = context.surface
        self.run = partial(follow_caller, send=send)


def _open_place(context: WorkerContext, briefing: Briefing, *urls: str) -> AbstractAsyncContextManager[Place]:
    if not context.confinement.confines:
        return nullcontext(UNCONFINED)
    gateway = [briefing.gateway.url] if briefing.gateway else []
    return open_confined(context.confinement, context.scratch, [*urls, *gateway])
