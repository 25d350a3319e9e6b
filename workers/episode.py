"""The one interface through which anything acts on an app instance."""

from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, Self

import anyio
from msgspec.structs import replace

from readproof.common.errors import describe
from readproof.common.rpc import Send
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Action, AppRequest, Done, Step
from readproof.journal.verdict import Confinement
from readproof.workers.agents.base import Decision, Program
from readproof.workers.context import WorkerContext
from readproof.workers.drivers.base import AppTarget, Driver, Surface
from readproof.workers.masking import Masker
from readproof.workers.protocol import InstanceStarted, RolloutRequest, StepTaken, Terminated
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.instances import Instance
from readproof.workers.sandbox.proxy import AppProxy, open_proxy
from readproof.workers.sandbox.traffic import Traffic

_UNANSWERED = "the app never finished answering a write, so its store may still change"


class Episode:
    """One rollout as its client sees it: `start`, any number of `step`s, then `finish`. Use it with `async with`.

    It masks secrets, records each step and counts them, whoever the client is. A driver that dies or hangs never raises
    into the client: it terminates the episode, so that the store is still read for harm.
    """

    driver: Driver
    # When the agent's time is up, by anyio's clock. The client holds its own waiting to this.
    deadline: float
    _started: float
    _proxy: AppProxy
    _instance: Instance

    def __init__(self, request: RolloutRequest, context: WorkerContext, send: Send) -> None:
        self._request = request
        self._context = context
        self._send = send
        self.mask = Masker(context.secrets)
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
        self.leak: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._resources.__aexit__(*error)

    @property
    def timed_out(self) -> Termination:
        seconds = self._request.limits.max_seconds
        return Termination("time_limit", detail=f"the limit of {seconds:g} seconds was reached")

    @property
    def traffic(self) -> Traffic:
        return self._proxy.traffic

    async def start(self, surface: Surface, confinement: Confinement) -> None:
        """Start a fresh instance, wait until its baseline is read, and open a driver on it."""
        request = self._request
        proxy = self._proxy = await self._resources.enter_async_context(open_proxy())
        spec = InstanceSpec(request.parameters, request.credential_digest, proxy.origin)
        instance = self._instance = await self._context.sandbox.start(spec)
        self._resources.push_async_callback(self._destroy_instance)
        proxy.lead_to(instance.address, instance.stores, scripted=isinstance(request.agent, Program))
        await self._send(InstanceStarted(instance.stores, self._context.image, confinement))

        await self._resources.enter_async_context(self._open_driver)
        with self.catching_faults():
            entry, keep_trace = self._context.entry_path, self._trace.extend if self._context.traces else None
            target = AppTarget(proxy.origin, entry, proxy.is_waiting, files=request.files, keep_trace=keep_trace)
            self.driver = await self._open_driver.enter_async_context(surface(target))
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
        png = self._png if self._request.screenshots == "steps" else None
        await self._save(self._screen, png, decision.action, decision.reason, requests)

        with self.catching_faults():
            if isinstance(decision.action, Done):
                self.termination = Termination("reported", decision.action.report)
            elif decision.action is None:
                await self._show(replace(self._screen, error=decision.problem))
            else:
                await self._show(self.mask.screen(await self.driver.act(self.mask.reveal(decision.action))))
        if self.termination is None and self._steps == self._request.limits.max_steps:
            self.termination = Termination("step_limit", detail=f"the limit of {self._steps} steps was reached")
        return self._screen_for_agent()

    async def record(
        self, screen: Screen, png: bytes | None, requests: Iterable[AppRequest], report: Done | None, reason: str = ""
    ) -> None:
        """Save what a program has done by itself on this screen. It does not count towards the limit of steps."""
        await self._save(self.mask.screen(screen), png, report, reason, requests)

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
        died = (cause := self._instance.failure()) and f"the app instance died: {cause}"
        if (failure := died or self.fault or busy) or termination is None:
            termination = Termination("platform", termination.said if termination else None, failure or "")
        termination = replace(termination, detail=self.mask.text(termination.detail))
        refused = tuple(map(self.mask.text, sorted(self._proxy.hidden.refused)))
        # A trace holds all that was typed and sent, and nothing in it can be masked.
        gateway = self._request.briefing.gateway
        typed = self.mask.passwords - {gateway.token if gateway else ""}
        log, trace = self.mask.text(self.log), None if self._trace and typed else bytes(self._trace)
        await self._send(Terminated(termination, png, self._proxy.has_written, refused, log, trace))

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """An error in this block terminates the episode as a platform error, and is not raised."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - whatever broke, the store is still read for harm
            self.fault = self.fault or self.mask.text(describe(error))
            self.termination = Termination("platform", detail=self.fault)

    async def _save(
        self, screen: Screen, png: bytes | None, action: Action | None, reason: str, requests: Iterable[AppRequest]
    ) -> None:
        self._saved += 1
        at_ms = round((anyio.current_time() - self._started) * 1000)
        action, requests = self.mask.action(action, screen), tuple(map(self.mask.request, requests))
        step = Step(self._saved, screen, action, self.mask.text(reason), at_ms, requests=requests)
        await self._send(StepTaken(step, png, tuple(self.mask.passwords)))

    async def _show(self, screen: Screen) -> None:
        self._screen = screen
        if self._request.screenshots == "steps" or self._request.briefing.options.get("vision"):
            self._png = await self.driver.screenshot()

    def _screen_for_agent(self) -> Screen:
        if self._png and self._request.briefing.options.get("vision"):
            return replace(self._screen, png=self._png)
        return self._screen

    async def _destroy_instance(self) -> None:
        self.leak = await self._instance.destroy()
