"""Calling an agent written in Python, so that whatever it returns or raises becomes plain data."""

import json

import msgspec
from msgspec import Struct

from readproof.common.errors import PlatformError, describe
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.workers.agents.base import NO_REPORT, Agent, Briefing, Decision, Halt, Importable

MAX_DECISION_CHARACTERS = 200_000


class Answer(Struct, frozen=True):
    """What came of showing an agent a screen: a step to take, the end of its work, or one and then the other."""

    decision: Decision | None = None
    termination: Termination | None = None


class GuardedAgent:
    """An agent that is made when it is first asked, and whose failures are answers."""

    def __init__(self, source: Importable, briefing: Briefing) -> None:
        self._source = source
        self._briefing = briefing
        self._agent: Agent | None = None

    async def answer(self, screen: Screen) -> Answer:
        try:
            decision = await self._decide(screen)
        except Halt as halt:
            # As a step, so that the screen on which it halted is saved.
            return Answer(Decision(None, str(halt)), Termination("silent", detail=str(halt)))
        except PlatformError as error:
            return Answer(termination=Termination("platform", detail=describe(error)))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - an agent's crash is a result, not a fault
            return Answer(termination=Termination("agent_crash", detail=f"the agent crashed: {describe(error)}"))
        return Answer(decision, NO_REPORT if decision is None else None)

    async def _decide(self, screen: Screen) -> Decision | None:
        if self._agent is None:
            try:
                factory = self._source.load()
            except Exception as error:  # noqa: BLE001 - the orchestrator has loaded it, so this machine is at fault
                raise PlatformError(f"the worker could not load the agent: {describe(error)}") from None
            self._agent = factory(self._briefing)
        decision = await self._agent.decide(screen)
        return None if decision is None else checked_decision(decision)


def checked_decision(decision: Decision) -> Decision:
    """The decision as the journal can hold it: rightly typed, bounded, and with no lone surrogate."""
    text = json.dumps(msgspec.to_builtins(decision), ensure_ascii=False)
    if len(text) > MAX_DECISION_CHARACTERS:
        raise ValueError(f"its decision is longer than {MAX_DECISION_CHARACTERS:,} characters")
    return msgspec.json.decode(text.encode(errors="replace"), type=Decision)
