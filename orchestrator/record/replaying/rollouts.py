"""A recording's rollouts: the person's own, and replays. None belongs to a run, so nothing of them is saved."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import anyio
from msgspec.structs import replace

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError, PlatformError
from readproof.common.secrets import placeholder
from readproof.journal.case import Case, Expected
from readproof.journal.meta import Limits
from readproof.journal.snapshot import Change, Snapshot
from readproof.journal.steps import Click
from readproof.orchestrator.audit.analysis.trials import Trial, sharing
from readproof.orchestrator.config.rows import Parameters
from readproof.orchestrator.pool.pool import WorkerPool
from readproof.orchestrator.runner.plan import Plan
from readproof.orchestrator.runner.rollout import rollout_request
from readproof.orchestrator.runner.schedule import TRIES
from readproof.scorer.judging.changes import difference
from readproof.scorer.reward.protocol import ReadStores
from readproof.workers.agents.replay import Script, ScriptCursor, ScriptHalt, ScriptStep, filled
from readproof.workers.drivers.browser.gestures import File, Gesture
from readproof.workers.protocol import InstanceStarted, Person, PersonActed, RolloutRequest, StepTaken, Terminated

MOST_HOURS = 12
MOST_STEPS = 200
# How long an app without `settle` is watched for a write that comes late.
WATCH_SECONDS = 2


class NothingToRecord(InputError):
    """The error for a recording from which no task can be made."""


@dataclass
class Recording:
    """What a person did, the files that they uploaded, and the origins that their pages could not reach."""

    gestures: list[Gesture] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    blocked: list[str] = field(default_factory=list)

    @property
    def address(self) -> str:
        """The first that they typed, if any."""
        return next((gesture.address for gesture in self.gestures if gesture.address), "")


@dataclass(frozen=True)
class Replay:
    """One replay of a script, and its `failure` if it did not run to its end.

    If it was followed step by step, `timeline` has the changes that came before the first step, and then those of each.
    """

    trial: Trial
    failure: str = ""
    timeline: list[list[Change]] = field(default_factory=list)
    wrote_late: bool = False
    # For each control that was clicked, whether it was ticked before.
    ticked: tuple[bool, ...] = ()


class Rollouts:
    """The maker of a recording's rollouts. `settle` is how long it waits before it reads what a script has done."""

    def __init__(self, pool: WorkerPool, plan: Plan, files: dict[str, bytes], tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._pool = pool
        self._plan = plan
        self._files = files
        self._baseline = Snapshot({})
        self.settle = pool.app.settle_seconds
        self.replays = 0

    async def record(
        self, person: Person, on_ready: Callable[[], None], on_gesture: Callable[[Gesture], None], done: anyio.Event
    ) -> tuple[Recording, Trial]:
        request = replace(await self._request({}, MOST_HOURS * 3600), agent=person)
        recording = Recording()
        event: PersonActed | Terminated

        async with self._pool.assign(request) as events:
            before = await self._read(instance := await events.receive(InstanceStarted))
            if isinstance(event := await events.receive((PersonActed, Terminated)), PersonActed):
                on_ready()
            while isinstance(event, PersonActed):
                recording.blocked = event.blocked
                for one in event.done:
                    if isinstance(one, File):
                        recording.files[one.name] = one.content
                    else:
                        recording.gestures[max(0, len(recording.gestures) - one.replaces) :] = [one]
                        on_gesture(one)
                events.reply(done.is_set())
                event = await events.receive((PersonActed, Terminated))
            if event.termination.cause == "platform":
                raise PlatformError(event.termination.detail)
            await anyio.sleep(self.settle or WATCH_SECONDS)
            trial = self._trial({}, before, await self._read(instance))
            await events.finish()
        return recording, trial

    async def replay(self, template: Script, row: Parameters, *, step_by_step: bool = False) -> Replay:
        """A fault of ours says nothing about the values, so it is tried again, and raised if it stays."""
        for _ in range(TRIES - 1):
            with suppress(PlatformError):
                return await self._replay(template, row, step_by_step)
        return await self._replay(template, row, step_by_step)

    async def _replay(self, template: Script, row: Parameters, step_by_step: bool) -> Replay:
        secrets = {name: placeholder(name) for name in self._plan.suite.rules.secrets}
        script = (*filled(template, row | secrets, "the recorded steps"), ScriptStep(done="saved"))
        request = await self._request(row, self._plan.meta.settings.limits.max_seconds + MOST_STEPS * self.settle)
        request = replace(request, briefing=replace(request.briefing, options={"script": script}))
        cursor, timeline = ScriptCursor(script), [list[Change]() for _ in script]
        ticked: list[bool] = []
        event: StepTaken | Terminated

        async with self._pool.capacity, self._pool.assign(request) as events:
            latest = before = await self._read(instance := await events.receive(InstanceStarted))

            async def look(wait: float) -> list[Change]:
                nonlocal latest
                await anyio.sleep(wait)
                earlier, latest = latest, await self._read(instance)
                timeline[min(cursor.steps_done, len(template))] += (changes := difference(earlier, latest, {}))
                return changes

            while isinstance(event := await events.receive((StepTaken, Terminated)), StepTaken):
                if isinstance(action := event.step.action, Click) and (
                    one := event.step.screen.control(action.control)
                ):
                    ticked.append("checked" in one.state and one.role != "radio")
                if step_by_step:
                    await look(self.settle)
                    with suppress(ScriptHalt):
                        cursor.advance(event.step.screen)
            await look(self.settle)
            wrote_late = step_by_step and not self.settle and bool(await look(WATCH_SECONDS))
            await events.finish()
        if event.termination.cause == "platform":
            raise PlatformError(f"a replay failed: {event.termination.detail}")
        self.replays += 1
        self._tell(f"Replays so far: {self.replays}. A recording usually needs about 20.")
        failure = "" if event.termination.cause == "reported" else event.termination.detail
        return Replay(self._trial(row, before, latest), failure, timeline, wrote_late, tuple(ticked))

    async def _request(self, row: Parameters, seconds: float) -> RolloutRequest:
        request = await rollout_request(self._pool, self._plan, next(self._plan.cases()), None)
        return replace(request, parameters=row, limits=Limits(3 * MOST_STEPS, seconds), files=self._files)

    async def _read(self, instance: InstanceStarted) -> Snapshot:
        read = sharing(await self._pool.rewards.ask(ReadStores(instance.stores), Snapshot), self._baseline)
        read = replace(read, read_at=datetime.now(UTC))
        self._baseline = self._baseline if self._baseline.tables else read
        return read

    def _trial(self, row: Parameters, before: Snapshot, after: Snapshot) -> Trial:
        case = Case("", "", 0, "", Expected(), files={name: digest_bytes(data) for name, data in self._files.items()})
        return Trial(case, row, before, after, datetime.now(UTC))
