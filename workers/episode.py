"""The one interface through which anything acts on an app instance."""

from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import anyio
from msgspec.structs import replace

from readproof.common.errors import describe, innermost
from readproof.common.rpc import Send, is_yes
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Action, AppRequest, Call, Done, Step
from readproof.journal.verdict import Confinement
from readproof.workers.agents.base import Decision, Program
from readproof.workers.context import WorkerContext
from readproof.workers.drivers.base import AppTarget, Driver, PassingFault, Surface
from readproof.workers.harness.guards import GuardChecker
from readproof.workers.harness.procedures import ProcedureHalt, ProcedureRun
from readproof.workers.masking import Masker
from readproof.workers.protocol import InstanceStarted, RolloutRequest, StepTaken, Terminated
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.instances import Instance
from readproof.workers.sandbox.proxy import AppProxy
from readproof.workers.sandbox.supply import Lease
from readproof.workers.sandbox.wire.traffic import Traffic

_UNANSWERED = "the app never finished answering a write, so its store may still change"


class Episode:
    """One rollout as its client sees it: `start`, any number of `step`s, then `finish`. Use it with `async with`.

    Whoever the client is, it masks secrets, enforces the harness's guards and procedures, records each step and counts
    them. A driver that dies or hangs never raises into the client: it terminates the episode, so that the store is
    still read for harm.
    """

    driver: Driver
    # When the agent's time is up, by anyio's clock. The client holds its own waiting to this.
    deadline: float
    _started: float
    _proxy: AppProxy
    _instance: Instance
    _lease: Lease

    def __init__(self, request: RolloutRequest, context: WorkerContext, send: Send) -> None:
        self._request = request
        self._context = context
        self._send = send
        self.mask = Masker(context.secrets)
        self._guards = GuardChecker(request.enforced.guards, request.briefing.instruction)
        self._resources = AsyncExitStack()
        self._open_driver = AsyncExitStack()
        self._screen = Screen("", "", "")
        self._png: bytes | None = None
        self._trace = bytearray()
        # The steps that count towards the limit, and all that were saved.
        self._steps = self._saved = 0
        # What a program printed.
        self.log = ""
        # Why no further step may be taken, once that is so.
        self.termination: Termination | None = None
        self.fault: str | None = None
        # Whether the worker should be replaced for it.
        self.is_broken = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._resources.__aexit__(*error)

    @property
    def timed_out(self) -> Termination:
        seconds = self._request.limits.max_seconds
        return Termination("time_limit", detail=f"the limit of {seconds:g} seconds was reached")

    @property
    def leak(self) -> str | None:
        return self._lease.leak

    @property
    def traffic(self) -> Traffic:
        return self._proxy.traffic

    async def start(self, surface: Surface, confinement: Confinement) -> None:
        """Get an instance, wait until its baseline is read, and open a driver on it."""
        request = self._request
        if not await self._offer_instance(confinement, fresh=False):
            await self._resources.aclose()
            await self._offer_instance(confinement, fresh=True)
        await self._resources.enter_async_context(self._open_driver)
        with self.catching_faults():
            self.driver = await self._open_driver.enter_async_context(surface(self._target()))
        self._started = anyio.current_time()
        self.deadline = self._started + request.limits.max_seconds

    async def observe(self) -> Screen:
        """The screen as it is now, which the next step is recorded with."""
        with self.catching_faults():
            await self._show(self.mask.screen(await self.driver.observe()))
        return self._screen_for_agent()

    async def step(self, decision: Decision, requests: Iterable[AppRequest] = ()) -> Screen:
        """Record the decision, carry out its action, and return the next screen."""
        self._steps += 1
        await self._take(decision, requests)
        if self.termination is None and self._steps == self._request.limits.max_steps:
            self.termination = Termination("step_limit", detail=f"the limit of {self._steps} steps was reached")
        return self._screen_for_agent()

    def refusal(self, action: Action, *, in_procedure: bool = False) -> str:
        """Why the guards would refuse this action on the present screen, or nothing."""
        return self._guards.refusal(self._screen, self.mask.with_placeholders(action), in_procedure=in_procedure)

    async def record(
        self, screen: Screen, png: bytes | None, requests: Iterable[AppRequest], report: Done | None, reason: str = ""
    ) -> None:
        """Save what a program has done by itself on this screen. It does not count towards the limit of steps."""
        self._guards.note_screen(screen := self.mask.screen(screen))
        await self._save(Step(0, screen, report, reason, 0, requests=tuple(requests)), png)

    async def picture(self) -> bytes | None:
        """A screenshot for `record`, if the run keeps any."""
        return await self.driver.screenshot() if self._request.screenshots != "none" else None

    async def finish(self, termination: Termination | None) -> None:
        """Close the driver, wait for the app's last writes, and return once the verdict is signed.

        `termination` is None if a fault kept the client from giving one. The verdict itself stays with the
        orchestrator, since it names the expected change.
        """
        png = None
        with self.catching_faults():
            async with self._open_driver:
                if not self.fault:
                    await self.driver.check_alive()
                    png = await self.picture()
        # Cancelling does not undo: a write that was already sent can still commit.
        busy = await self._instance.wait_until_idle() if await self._proxy.drain() else _UNANSWERED
        died = (cause := await self._instance.failure()) and f"the app instance died: {cause}"
        if (failure := died or self.fault or busy) or termination is None:
            termination = Termination("platform", termination.said if termination else None, failure or "")
        termination = replace(termination, detail=self.mask.text(termination.detail))
        refused = tuple(map(self.mask.text, sorted(self._proxy.hidden.refused)))
        # A trace holds all that was typed and sent, and nothing in it can be masked.
        gateway = self._request.briefing.gateway
        typed = self.mask.passwords - {gateway.token if gateway else ""}
        log, trace = self.mask.text(self.log), None if self._trace and typed else bytes(self._trace)
        reply = await self._send(Terminated(termination, png, self._proxy.has_written, refused, log, trace))
        if is_yes(reply) and self._request.keep_in:
            await self._instance.keep(Path(self._request.keep_in))
        else:
            self._lease.is_sound = not (died or busy or self.is_broken)

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """An error in this block terminates the episode as a platform error, and is not raised."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - whatever broke, the store is still read for harm
            self.fault = self.fault or self.mask.text(describe(error))
            self.is_broken |= not isinstance(innermost(error), PassingFault)
            self.termination = Termination("platform", detail=self.fault)

    async def _take(self, decision: Decision, requests: Iterable[AppRequest] = (), procedure: str = "") -> None:
        """Record one action, of the agent or of a `procedure`, and carry it out unless a guard refuses it."""
        action, before, run = decision.action, self._screen, None
        problem = decision.problem if action is None else ""
        refused = self.refusal(action, in_procedure=bool(procedure)) if action else ""
        if isinstance(action, Call):
            try:
                run = ProcedureRun(self._request.enforced.procedures, action)
                self.mask.note_script(run.script, before)
            except ProcedureHalt as halt:
                problem = str(halt)
        step = Step(0, before, action, decision.reason, 0, requests=tuple(requests), refused=refused)
        await self._save(
            replace(step, procedure=procedure), self._png if self._request.screenshots == "steps" else None
        )

        with self.catching_faults():
            if refused:
                await self._fail(f"a guard refused it: {refused}")
            elif isinstance(action, Done):
                self.termination = Termination("reported", action.report)
            elif isinstance(action, Call) and run:
                self._guards.note_action(before, self.mask.with_placeholders(action), before)
                await self._follow(run, action.procedure)
            elif action is None or isinstance(action, Call):
                await self._fail(problem)
            else:
                after = self.mask.screen(await self.driver.act(self.mask.reveal(action)))
                self._guards.note_action(before, self.mask.with_placeholders(action), after)
                await self._show(after)

    async def _follow(self, run: ProcedureRun, name: str) -> None:
        # That error is of the action before the call.
        self._screen = replace(self._screen, error="")
        try:
            while self.termination is None and (decision := run.advance(self._screen)):
                await self._take(decision, procedure=name)
        except ProcedureHalt as halt:
            await self._fail(str(halt))

    async def _save(self, step: Step, png: bytes | None) -> None:
        """This gives the step its number and its time."""
        self._saved += 1
        step = replace(
            step,
            number=self._saved,
            at_ms=round((anyio.current_time() - self._started) * 1000),
            action=self.mask.action(step.action, step.screen),
            requests=tuple(map(self.mask.request, step.requests)),
            reason=self.mask.text(step.reason),
            refused=self.mask.text(step.refused),
        )
        await self._send(StepTaken(step, png, tuple(self.mask.passwords)))

    async def _fail(self, why: str) -> None:
        await self._show(replace(self._screen, error=self.mask.text(why)))

    async def _show(self, screen: Screen) -> None:
        self._screen = screen
        self._guards.note_screen(screen)
        if self._request.screenshots == "steps" or self._request.briefing.options.get("vision"):
            self._png = await self.driver.screenshot()

    def _screen_for_agent(self) -> Screen:
        if self._png and self._request.briefing.options.get("vision"):
            return replace(self._screen, png=self._png)
        return self._screen

    async def _offer_instance(self, confinement: Confinement, *, fresh: bool) -> bool:
        """Whether its baseline was accepted."""
        request = self._request
        spec = InstanceSpec(request.parameters, request.credential_digest, "", request.server, request.keep_in)
        lease = self._lease = await self._resources.enter_async_context(self._context.supply.lease(spec, fresh=fresh))
        instance = self._instance = lease.instance
        self._proxy, scripted = lease.proxy, isinstance(request.agent, Program)
        self._proxy.lead_to(instance.address, instance.stores, scripted=scripted, site=instance.site)
        image = self._context.image
        reply = await self._send(
            InstanceStarted(instance.stores, image, confinement, instance.name, lease.reset, lease.failed_reset)
        )
        lease.is_used, lease.is_sound = True, False
        return not is_yes(reply)

    def _target(self) -> AppTarget:
        proxy, site = self._proxy, self._instance.site
        return AppTarget(
            origin=site.home if site.is_staging else proxy.origin,
            entry_path=site.prefix + self._context.entry_path,
            busy=proxy.is_waiting,
            files=self._request.files,
            keep_trace=self._trace.extend if self._context.traces else None,
            proxy=proxy.socks_url,
            aliases=tuple(proxy.aliases),
            home=site.home,
            serve_proxy=proxy.serving,
        )
