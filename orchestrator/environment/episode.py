"""One rollout as a Python program drives it."""

from collections.abc import Mapping
from typing import Any, get_args

import anyio
import msgspec

from readproof.common.errors import InputError, ReadproofError
from readproof.journal.case import Case
from readproof.journal.harness import Harness
from readproof.journal.outcomes import AgentReport, Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Action, Done
from readproof.journal.verdict import Verdict
from readproof.workers.agents.base import NO_REPORT, REPORT_REFUSED, Briefing, Decision, GatewayAccess, Procedure
from readproof.workers.agents.guarded import Answer, checked_decision
from readproof.workers.protocol import ScreenShown


class Turns:
    """The meeting point of a rollout, which runs in a task of its own, and the program that chooses its steps."""

    briefing: Briefing

    def __init__(self, think_seconds: float) -> None:
        self._think_seconds = think_seconds
        # Set while it is the program's turn, and once the rollout has ended.
        self._ready = anyio.Event()
        self._answered = anyio.Event()
        self._answer = Answer()
        self._deadline = 0.0
        self._abandoned = False
        self.screen: Screen | None = None
        self.verdict: Verdict | None = None
        # Why there will be no verdict.
        self.error: ReadproofError | None = None

    async def choose(self, briefing: Briefing, shown: ScreenShown) -> Answer:
        """The rollout's side: show the screen, and wait for the program's answer."""
        self.briefing, self.screen = briefing, shown.screen
        if shown.is_last or self._abandoned:
            return Answer(termination=NO_REPORT)
        self._answered, self._deadline = anyio.Event(), anyio.current_time() + self._think_seconds
        self._ready.set()
        with anyio.CancelScope(deadline=self._deadline):
            await self._answered.wait()
        if not self._answered.is_set():
            self.answer(self._too_late)
        return self._answer

    def end(self, verdict: Verdict | None, error: ReadproofError | None = None) -> None:
        self.verdict, self.error = verdict, error
        self._ready.set()

    async def wait(self) -> None:
        """The program's side: return once it is its turn, or the rollout has ended."""
        while not self._ready.is_set():
            await self._ready.wait()
        if self.error:
            raise self.error

    def answer(self, answer: Answer) -> None:
        # A program that blocks the event loop while it thinks gets here before the timer does.
        self._answer = answer if anyio.current_time() < self._deadline else self._too_late
        self._ready = anyio.Event()
        self._answered.set()

    def abandon(self) -> None:
        """End the rollout without a report, now or as soon as its step is done."""
        self._abandoned = True
        if self._ready.is_set() and not (self.verdict or self.error):
            self.answer(Answer(termination=NO_REPORT))

    @property
    def _too_late(self) -> Answer:
        detail = f"no step came for {self._think_seconds:g} seconds (max_think_seconds)"
        return Answer(termination=Termination("time_limit", detail=detail))


class Episode:
    """One rollout that you drive: any number of `step`s, then `finish`. `Environment.reset` makes it."""

    def __init__(self, case: Case, turns: Turns) -> None:
        self._turns = turns
        self._one_at_a_time = anyio.Lock()
        self._told_of_end = False
        self.case_id = case.case_id
        self.task = case.task
        self.seed = case.seed
        self.instruction = case.instruction
        self.harness: Harness = turns.briefing.harness
        self.procedures: tuple[Procedure, ...] = turns.briefing.procedures
        self.gateway: GatewayAccess | None = turns.briefing.gateway

    @property
    def screen(self) -> Screen:
        assert self._turns.screen is not None
        return self._turns.screen

    @property
    def verdict(self) -> Verdict | None:
        """None until the episode has ended, whether by a report, a limit or a fault."""
        return self._turns.verdict

    async def step(self, action: Action | Decision | Mapping[str, Any]) -> Screen:
        """Carry out the action, and return the next screen. If the action fails, that screen's `error` says why.

        The step that finds the episode at its end returns the last screen, with `verdict` set. A further one raises.
        """
        answer = Answer(_decision(action))
        async with self._one_at_a_time:
            if self._told_of_end and self.verdict:
                why = self.verdict.detail or "it was finished"
                raise InputError(f"episode {self.case_id} has ended ({why}), so it takes no more steps")
            await self._take_turn(answer)
        return self.screen

    async def finish(self, report: AgentReport | None = None) -> Verdict:
        """Report "saved" or "stopped", or nothing, and return the verdict once it is signed.

        If the episode has ended already, the report comes too late, and this returns the verdict that it has.
        If a guard refuses the report, the episode ends without one.
        """
        if report is not None and report not in get_args(AgentReport):
            raise InputError(f'the report cannot be {report!r}: give "saved", "stopped" or None')
        answer = Answer(Decision(Done(report)), REPORT_REFUSED) if report else Answer(termination=NO_REPORT)
        async with self._one_at_a_time:
            await self._take_turn(answer)
        assert self.verdict is not None
        return self.verdict

    async def _take_turn(self, answer: Answer) -> None:
        # A step whose caller was cancelled may still be under way.
        await self._turns.wait()
        if self.verdict is None:
            self._turns.answer(answer)
            await self._turns.wait()
        self._told_of_end = self.verdict is not None


def _decision(action: Action | Decision | Mapping[str, Any]) -> Decision:
    try:
        if isinstance(action, Mapping):
            action = msgspec.convert(dict(action), Action)
        if not isinstance(action, Action | Decision):
            raise TypeError('give one such as Click(3) or {"do": "click", "control": 3}')
        return checked_decision(action if isinstance(action, Decision) else Decision(action))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"that is not an action: {error}") from None
