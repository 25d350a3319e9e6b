"""Look, decide, write it down, act: until the agent reports or meets a limit."""

import json
import pkgutil
from collections.abc import Awaitable, Callable
from urllib.parse import quote, quote_plus

import anyio
import msgspec
from msgspec.structs import replace

from readproof.scorer.errors import PlatformError, describe
from readproof.scorer.judging.outcomes import Ending
from readproof.workers.actions import Action, Done, Type
from readproof.workers.agents.base import Agent, AgentFactory, Decision
from readproof.workers.driver import Driver
from readproof.workers.protocol import FromWorker, Job, Record, Screenshot
from readproof.workers.screen import MASK, Screen
from readproof.workers.steps import Step

MAX_DECISION_CHARACTERS = 200_000


class AgentLoop:
    def __init__(self, job: Job, tell: Callable[[FromWorker], Awaitable[None]]) -> None:
        self._job = job
        self._tell = tell
        self._agent: Agent | None = None
        self._passwords: set[str] = set()
        # An attribute rather than a result, so that what the agent said outlives a later browser fault.
        self.ending = Ending("silent", detail="the agent left without a report")

    async def run(self, driver: Driver) -> None:
        seconds = self._job.limits.max_seconds
        with anyio.move_on_after(seconds) as clock:
            self.ending = await self._steps(driver)
        if clock.cancelled_caught:
            self.ending = Ending("time_limit", detail=f"the limit of {seconds:g} seconds was reached")
        await driver.finish()
        if self._job.screenshots != "none":
            await self._photograph(driver, None)

    async def _steps(self, driver: Driver) -> Ending:
        started = anyio.current_time()
        screen = await driver.look()
        for number in range(1, self._job.limits.max_steps + 1):
            if self._job.screenshots == "steps":
                await self._photograph(driver, number)
            decision = await self._decide(screen)
            if isinstance(decision, Ending):
                return decision
            at_ms = round((anyio.current_time() - started) * 1000)
            action, reason = self._masked(decision, screen)
            await self._tell(Record(self._job.number, Step(number, screen, action, reason, at_ms)))
            if isinstance(decision.action, Done):
                return Ending("reported", decision.action.report)
            if decision.action is None:
                screen = replace(screen, error=decision.problem)
            else:
                screen = self._without_passwords(await driver.act(decision.action))
        return Ending("step_limit", detail=f"the limit of {self._job.limits.max_steps} steps was reached")

    async def _decide(self, screen: Screen) -> Decision | Ending:
        try:
            if self._agent is None:
                factory: AgentFactory = pkgutil.resolve_name(self._job.agent)
                self._agent = factory(self._job.briefing)
            decision = await self._agent.decide(screen)
            return self.ending if decision is None else _checked(decision)
        except PlatformError as error:
            return Ending("platform", detail=describe(error))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - an agent's crash is a result, not a fault
            return Ending("agent_crash", detail=self._hide(f"the agent crashed: {describe(error)}"))

    def _masked(self, decision: Decision, screen: Screen) -> tuple[Action | None, str]:
        action = decision.action
        if isinstance(action, Type):
            control = screen.control(action.control)
            if control and control.role == "password" and action.text:
                self._passwords.add(action.text)
            action = replace(action, text=self._hide(action.text))
        return action, self._hide(decision.reason)

    def _without_passwords(self, screen: Screen) -> Screen:
        """A page can show one again, and a form that is sent by GET puts it in the address."""
        if not self._passwords:
            return screen
        controls = tuple(
            replace(c, name=self._hide(c.name), value=self._hide(c.value), context=self._hide(c.context))
            for c in screen.controls
        )
        url, title, text, error = map(self._hide, (screen.url, screen.title, screen.text, screen.error))
        return Screen(url, title, text, controls, screen.note, error)

    def _hide(self, text: str) -> str:
        for password in self._passwords:
            if text == password:
                return MASK
            # Masking a password of a letter or two wherever it occurs would leave nothing to read.
            if len(password) > 3:
                in_form = quote_plus(password, safe="*").replace("~", "%7E")
                for spelling in (password, in_form, quote(password, safe="!'()*")):
                    text = text.replace(spelling, MASK)
        return text

    async def _photograph(self, driver: Driver, step: int | None) -> None:
        if png := await driver.screenshot():
            await self._tell(Screenshot(self._job.number, step, png))


def _checked(decision: Decision) -> Decision:
    """The decision as the journal can hold it: rightly typed, bounded, and with no lone surrogate."""
    text = json.dumps(msgspec.to_builtins(decision), ensure_ascii=False)
    if len(text) > MAX_DECISION_CHARACTERS:
        raise ValueError(f"its decision is longer than {MAX_DECISION_CHARACTERS:,} characters")
    return msgspec.json.decode(text.encode(errors="replace"), type=Decision)
