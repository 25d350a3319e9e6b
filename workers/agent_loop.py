"""Look, decide, write it down, act: until the agent reports or meets a limit."""

import json

import anyio
import msgspec
from msgspec.structs import replace

from readproof.common.errors import PlatformError, describe
from readproof.common.secrets import Secrets
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Done, PageAction, Point, Step, Type
from readproof.workers.agents.base import Agent, AgentFactory, AgentSource, Decision, Halt, Importable
from readproof.workers.context import Surface
from readproof.workers.drivers.base import AppTarget, Driver
from readproof.workers.masking import Masker
from readproof.workers.protocol import Job, Record, Screenshot, Tell

MAX_DECISION_CHARACTERS = 200_000


class AgentLoop:
    def __init__(self, job: Job, surface: Surface, secrets: Secrets, tell: Tell) -> None:
        self._job = job
        self._surface = surface
        self._tell = tell
        self._agent: Agent | None = None
        self._halted = False
        self._secrets = secrets
        self._mask = Masker(secrets)
        # An attribute rather than a result, so that what the agent said outlives a later browser fault.
        self.ending = Termination("silent", detail="the agent left without a report")

    async def drive(self, target: AppTarget) -> None:
        async with self._surface.open(target) as driver:
            await self._run(driver)

    async def _run(self, driver: Driver) -> None:
        seconds = self._job.limits.max_seconds
        with anyio.move_on_after(seconds) as clock:
            self.ending = await self._steps(driver)
        if clock.cancelled_caught:
            self.ending = Termination("time_limit", detail=f"the limit of {seconds:g} seconds was reached")
        await driver.finish()
        if self._job.screenshots != "none":
            await self._photograph(driver, None)

    async def _steps(self, driver: Driver) -> Termination:
        started = anyio.current_time()
        screen = self._mask.screen(await driver.look())
        for number in range(1, self._job.limits.max_steps + 1):
            if self._job.screenshots == "steps":
                await self._photograph(driver, number)
            png = await driver.screenshot() if self._job.briefing.options.get("vision") else None
            decision = await self._decide(replace(screen, png=png) if png else screen)
            if isinstance(decision, Termination):
                return decision
            at_ms = round((anyio.current_time() - started) * 1000)
            action, reason = self._mask.action(decision.action, screen), self._mask.text(decision.reason)
            await self._tell(Record(self._job.number, Step(number, screen, action, reason, at_ms)))
            if isinstance(decision.action, Done):
                return Termination("reported", decision.action.report)
            if self._halted:
                return Termination("silent", detail=reason)
            if decision.action is None:
                screen = replace(screen, error=decision.problem)
            else:
                screen = self._mask.screen(await driver.act(self._revealed(decision.action)))
        return Termination("step_limit", detail=f"the limit of {self._job.limits.max_steps} steps was reached")

    def _revealed(self, action: PageAction) -> PageAction:
        return replace(action, text=self._secrets.reveal(action.text)) if isinstance(action, Type | Point) else action

    async def _decide(self, screen: Screen) -> Decision | Termination:
        try:
            if self._agent is None:
                self._agent = _loaded(self._job.agent)(self._job.briefing)
            decision = await self._agent.decide(screen)
            return self.ending if decision is None else _checked(decision)
        except Halt as halt:
            # As a step, so that the screen on which it halted is kept.
            self._halted = True
            return Decision(None, str(halt))
        except PlatformError as error:
            return Termination("platform", detail=self._mask.text(describe(error)))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - an agent's crash is a result, not a fault
            return Termination("agent_crash", detail=self._mask.text(f"the agent crashed: {describe(error)}"))

    async def _photograph(self, driver: Driver, step: int | None) -> None:
        if png := await driver.screenshot():
            await self._tell(Screenshot(self._job.number, step, png))


def _loaded(source: AgentSource) -> AgentFactory:
    """The orchestrator has loaded it, so a failure here is this machine's and not the agent's."""
    assert isinstance(source, Importable)
    try:
        return source.load()
    except Exception as error:  # noqa: BLE001 - the user's code can fail in any way
        raise PlatformError(f"the worker could not load the agent: {describe(error)}") from None


def _checked(decision: Decision) -> Decision:
    """The decision as the journal can hold it: rightly typed, bounded, and with no lone surrogate."""
    text = json.dumps(msgspec.to_builtins(decision), ensure_ascii=False)
    if len(text) > MAX_DECISION_CHARACTERS:
        raise ValueError(f"its decision is longer than {MAX_DECISION_CHARACTERS:,} characters")
    return msgspec.json.decode(text.encode(errors="replace"), type=Decision)
