"""The client of an episode for an agent that is the orchestrator's own caller, such as a trainer."""

import math

import anyio
from msgspec import msgpack

from readproof.common.rpc import Send
from readproof.journal.outcomes import Termination
from readproof.workers.agents.guarded import Answer
from readproof.workers.episode import Episode
from readproof.workers.protocol import ScreenShown


async def follow_caller(episode: Episode, send: Send) -> Termination:
    """Send each screen, and take the step that comes back. The orchestrator limits the time in between, not we."""
    with anyio.CancelScope(deadline=episode.deadline) as limit:
        screen = await episode.observe()
        while episode.termination is None:
            left, limit.deadline = limit.deadline - anyio.current_time(), math.inf
            answer = msgpack.decode(await send(ScreenShown(screen)), type=Answer)
            limit.deadline = anyio.current_time() + left
            if answer.decision:
                screen = await episode.step(answer.decision)
            if answer.termination:
                return episode.termination or answer.termination
        await send(ScreenShown(screen, is_last=True))
    return episode.termination or episode.timed_out
