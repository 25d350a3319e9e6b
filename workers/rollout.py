"""One rollout, from a fresh copy of the app to its removal."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from readproof.scorer.errors import describe
from readproof.scorer.judging.outcomes import Ending
from readproof.workers.browser.chromium import Chromium
from readproof.workers.loop import AgentLoop
from readproof.workers.protocol import Conclude, Finished, FromWorker, Job, Register
from readproof.workers.sandbox.base import Sandbox
from readproof.workers.sandbox.relay import open_relay


async def rollout(
    job: Job, sandbox: Sandbox, browser: Chromium, tell: Callable[[FromWorker], Awaitable[None]]
) -> Finished:
    """If this raises, the copy was never driven or never concluded, and the orchestrator says so."""
    finished = Finished()
    copy = await sandbox.start(job.setup, job.credential_digest)
    try:
        await tell(Register(job.number, copy.store))
        loop = AgentLoop(job, tell)
        async with open_relay(copy.address) as relay:
            try:
                async with browser.open(relay.origin, copy.entry_path) as driver:
                    await loop.run(driver)
            except Exception as error:  # noqa: BLE001 - whatever broke, the store is still read for harm
                finished = Finished(fault=describe(error))
            failure = finished.fault
            # Cancelling does not undo: a write that was already sent can still commit.
            if not await relay.drain():
                failure = failure or "the app never answered a write, so its store may still change"
        ending = Ending("platform", loop.ending.said, failure) if failure else loop.ending
        await tell(Conclude(job.number, ending))
    finally:
        leak = await copy.destroy()
    return replace(finished, leak=leak)
