"""A worker's half of one rollout. `orchestrator/runner/rollout.py` is the other half."""

from readproof.common.rpc import Send
from readproof.workers.agent_loop import AgentLoop
from readproof.workers.agents.base import Program
from readproof.workers.context import WorkerContext
from readproof.workers.episode import Episode
from readproof.workers.external import ExternalAgent
from readproof.workers.protocol import Finished, RolloutRequest


async def run_rollout(request: RolloutRequest, context: WorkerContext, send: Send) -> Finished:
    """Raises if the instance could not be started, which the orchestrator records as a platform error."""
    client: AgentLoop | ExternalAgent
    if isinstance(request.agent, Program):
        client, surface = ExternalAgent(request.agent, request.briefing, context.secrets), context.external_surface
    else:
        client, surface = AgentLoop(request.agent, request.briefing), context.surface

    async with Episode(request, context, send) as episode:
        await episode.start(surface, "off")
        termination = episode.termination
        with episode.catching_faults():
            termination = termination or await client.run(episode)
        await episode.finish(termination)
    return Finished(episode.fault, episode.leak)
