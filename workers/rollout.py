"""A worker's half of one rollout. `orchestrator/runner/rollout.py` is the other half."""

from functools import partial

from readproof.common.rpc import Send
from readproof.journal.outcomes import Termination
from readproof.workers.agent_loop import run_agent
from readproof.workers.agents.base import Briefing, Importable, Program
from readproof.workers.agents.confined import open_confined_agent
from readproof.workers.agents.guarded import GuardedAgent
from readproof.workers.caller import follow_caller
from readproof.workers.context import WorkerContext
from readproof.workers.episode import Episode
from readproof.workers.external import ExternalAgent
from readproof.workers.person import RecordedPerson
from readproof.workers.protocol import Caller, Finished, Person, RolloutRequest


async def run_rollout(request: RolloutRequest, context: WorkerContext, send: Send) -> Finished:
    """Raises if the instance could not be started, which the orchestrator records as a platform error."""
    client = _client(request, context, send)
    async with Episode(request, context, send) as episode:
        await episode.start(client.surface, context.confinement.stated)
        termination = episode.termination
        with episode.catching_faults():
            termination = termination or await client.run(episode)
        await episode.finish(termination)
    return Finished(episode.fault if episode.is_broken else None, episode.leak)


def _client(
    request: RolloutRequest, context: WorkerContext, send: Send
) -> "ExternalAgent | _Class | _Caller | RecordedPerson":
    match request.agent:
        case Program():
            return ExternalAgent(request.agent, request.briefing, context)
        case Importable():
            return _Class(request.agent, request.briefing, context)
        case Caller():
            return _Caller(context, send)
        case Person():
            return RecordedPerson(request.agent, context, send)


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
        gateway = [self._briefing.gateway.url] if self._briefing.gateway else []
        async with (
            self._context.open_place(*gateway) as place,
            open_confined_agent(self._source, self._briefing, place) as agent,
        ):
            return await run_agent(agent, episode)


class _Caller:
    """An agent on the orchestrator's side of the channel."""

    def __init__(self, context: WorkerContext, send: Send) -> None:
        self.surface = context.surface
        self.run = partial(follow_caller, send=send)
