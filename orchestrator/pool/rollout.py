"""One attempt at a case, as the orchestrator sees it: between a worker, the disk and the reward worker."""

from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from readproof.journal.folder import RunFolder
from readproof.journal.outcomes import Termination
from readproof.journal.verdict import Verdict
from readproof.orchestrator.pool.metering import Meter
from readproof.orchestrator.pool.rewards import RewardWorker
from readproof.scorer.reward import protocol as reward
from readproof.scorer.stores.kinds import Readable
from readproof.workers import protocol as worker


class Attempt:
    """The expected change is added here, on the way to the reward worker, so no worker ever holds it."""

    def __init__(self, episode: reward.RolloutRef, rewards: RewardWorker, meter: Meter | None) -> None:
        self._episode = episode
        self._rewards = rewards
        self._meter = meter
        self._folder = RunFolder(Path(episode.run)).rollout(episode.case.case_id, episode.attempt)
        self._started = anyio.current_time()
        self._steps = 0
        self._stores: tuple[Readable, ...] = ()
        self._concluding = anyio.Lock()
        self._verdict: Verdict | None = None

    async def handle(self, message: worker.FromWorker) -> None:
        match message:
            case worker.Register(_, stores, image):
                self._episode = replace(self._episode, image=image)
                sensitive = await self._rewards.ask(reward.Register(self._episode, stores), list[str])
                self._stores = stores
                if self._meter:
                    self._meter.declare_sensitive(sensitive)
            case worker.Record(_, step):
                with self._folder.steps.open("ab") as steps:
                    steps.write(msgspec.json.encode(self._meter.priced(step) if self._meter else step) + b"\n")
                self._steps += 1
            case worker.Screenshot(_, number, png):
                self._folder.screenshot(number).write_bytes(png)
            case worker.Conclude(_, ending):
                await self.conclude(ending)

    async def conclude(self, ending: Termination) -> Verdict:
        """The first ending counts: a failure after the verdict never changes it."""
        async with self._concluding:
            if self._verdict is None:
                ending, cost = await self._meter.close(ending) if self._meter else (ending, 0.0)
                elapsed_ms = round((anyio.current_time() - self._started) * 1000)
                request = reward.Conclude(self._episode, self._stores, ending, self._steps, elapsed_ms, cost)
                self._verdict = await self._rewards.ask(request, Verdict)
            return self._verdict
