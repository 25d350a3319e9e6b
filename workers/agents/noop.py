"""The agent that does nothing. No task may be passed by it."""

from readproof.workers.agents.base import Briefing, Decision
from readproof.workers.screen import Screen


class NoopAgent:
    def __init__(self, briefing: Briefing) -> None:
        pass

    async def decide(self, screen: Screen) -> Decision | None:
        return None
