"""The client of an episode for an agent written in Python."""

import anyio

from readproof.journal.outcomes import Termination
from readproof.workers.agents.confined import ConfinedAgent
from readproof.workers.agents.guarded import GuardedAgent
from readproof.workers.episode import Episode


async def run_agent(agent: GuardedAgent | ConfinedAgent, episode: Episode) -> Termination:
    """Show the agent each screen and take the step that it decides on, until it reports or meets a limit."""
    with anyio.CancelScope(deadline=episode.deadline):
        screen = await episode.observe()
        while episode.termination is None:
            answer = await agent.answer(screen)
            if answer.decision:
                screen = await episode.step(answer.decision)
            if answer.termination:
                return answer.termination
        return episode.termination
    return episode.timed_out
