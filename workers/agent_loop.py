"""The client of an episode for an agent written in Python."""

import json

import anyio
import msgspec

from readproof.common.errors import PlatformError, describe
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.workers.agents.base import NO_REPORT, Agent, Briefing, Decision, Halt, Importable
from readproof.workers.episode import Episode

MAX_DECISION_CHARACTERS = 200_000


class AgentLoop:
    """The loop that shows an agent each screen and takes the step it decides on, until it reports or meets a limit."""

    def __init__(self, source: Importable, briefing: Briefing) -> None:
        self._source = source
        self._briefing = briefing
        self._agent: Agent | None = None

    async def run(self, episode: Episode) -> Termination:
        with anyio.CancelScope(deadline=episode.deadline):
            screen = await episode.observe()
            while episode.termination is None:
                try:
                    decision = await self._decide(screen)
                except Halt as halt:
                    # As a step, so that the screen on which it halted is saved.
                    await episode.step(Decision(None, str(halt)))
                    return Termination("silent", detail=str(halt))
                except PlatformError as error:
                    return Termination("platform", detail=describe(error))
                except (Exception, SystemExit) as error:  # noqa: BLE001 - an agent's crash is a result, not a fault
                    return Termination("agent_crash", detail=f"the agent crashed: {describe(error)}")
                if decision is None:
                    return NO_REPORT
                screen = await episode.step(decision)
            return episode.termination
        return episode.timed_out

    async def _decide(self, screen: Screen) -> Decision | None:
        if self._agent is None:
            try:
                factory = self._source.load()
            except Exception as error:  # noqa: BLE001 - the orchestrator has loaded it, so this machine is at fault
                raise PlatformError(f"the worker could not load the agent: {describe(error)}") from None
            self._agent = factory(self._briefing)
        decision = await self._agent.decide(screen)
        return None if decision is None else _checked(decision)


def _checked(decision: Decision) -> Decision:
    """The decision as the journal can hold it: rightly typed, bounded, and with no lone surrogate."""
    text = json.dumps(msgspec.to_builtins(decision), ensure_ascii=False)
    if len(text) > MAX_DECISION_CHARACTERS:
        raise ValueError(f"its decision is longer than {MAX_DECISION_CHARACTERS:,} characters")
    return msgspec.json.decode(text.encode(errors="replace"), type=Decision)
