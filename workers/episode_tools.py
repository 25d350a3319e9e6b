"""An episode as tools that a program calls: `observe`, and one for each action and each procedure."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import msgspec

from readproof.journal.screen import Screen, render
from readproof.journal.steps import Call, Done, name_of
from readproof.scorer.judging.values.conditions import as_text
from readproof.workers.agents.base import Briefing, Decision
from readproof.workers.episode import Episode
from readproof.workers.programs.tools import OBSERVE, Result, Tool, as_tool, procedure_tool
from readproof.workers.trail import Trail


class EpisodeTools:
    """The tools of one episode. `take_over` is called before the first of them is used."""

    def __init__(
        self, episode: Episode, trail: Trail, take_over: Callable[[], Awaitable[None]], briefing: Briefing
    ) -> None:
        self._episode = episode
        self._trail = trail
        self._take_over = take_over
        self._actions = {name_of(kind): kind for kind in briefing.actions}
        self._procedures = {procedure.name: procedure for procedure in briefing.procedures}
        self._used = False
        self.closed = False
        # Set once a tool call has ended the episode.
        self.ended = anyio.Event()

    def offered(self) -> list[Tool]:
        actions = (as_tool(name, kind) for name, kind in self._actions.items())
        return [OBSERVE, *actions, *map(procedure_tool, self._procedures.values())]

    async def call(self, name: str, arguments: dict[str, Any]) -> Result:
        """Calls that arrive together are taken in turn."""
        episode = self._episode
        with anyio.CancelScope(deadline=episode.deadline):
            async with self._trail.turn:
                if episode.termination or self.closed:
                    return Result(f"Nothing was done. {self._ending()}", failed=True)
                try:
                    return await self._call(name, arguments)
                finally:
                    if episode.termination:
                        self.ended.set()
        return Result(f"The task has ended: {episode.timed_out.detail}.", failed=True)

    async def _call(self, name: str, arguments: dict[str, Any]) -> Result:
        episode = self._episode
        if not self._used:
            self._trail.stop()
            with episode.catching_faults():
                # A program that has driven the screen by itself may use us only for its report.
                if self._actions.get(name) is not Done:
                    self._used = True
                    await self._take_over()
                await episode.observe()
        if episode.termination:
            return self._result(Screen("", "", ""))
        if name == OBSERVE.name:
            return self._result(await episode.observe())
        screen = await episode.step(self._decision(name, arguments), episode.traffic.take())
        # These were the action's doing, and the step already has the action.
        episode.traffic.take(unanswered=True)
        return self._result(screen)

    def _decision(self, name: str, arguments: dict[str, Any]) -> Decision:
        reason = str(arguments.get("reason") or "")
        if procedure := self._procedures.get(name):
            if all(parameter.name != "reason" for parameter in procedure.parameters):
                arguments = {key: value for key, value in arguments.items() if key != "reason"}
            # Models also leave the quotes off their numbers.
            return Decision(Call(name, {key: as_text(value) for key, value in arguments.items()}), reason)
        if (kind := self._actions.get(name)) is None:
            problem = f"there is no tool {name[:100]!r}; the tools are {', '.join(t.name for t in self.offered())}"
        else:
            try:
                # Models often quote their numbers.
                return Decision(msgspec.convert(arguments | {"do": name}, kind, strict=False), reason)
            except msgspec.ValidationError as error:
                problem = f"the arguments of {name} are wrong: {error}"
        return Decision(None, reason, problem)

    def _result(self, screen: Screen) -> Result:
        if termination := self._episode.termination:
            return Result(self._ending(), failed=termination.cause != "reported")
        return Result(render(screen), bool(screen.error), screen.png)

    def _ending(self) -> str:
        termination = self._episode.termination
        if termination and termination.said:
            return f"The task has ended with your report: {termination.said}. Call no more tools."
        return f"The task has ended{f': {termination.detail}' if termination else ''}. Call no more tools."
