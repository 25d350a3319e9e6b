"""One rollout, from a fresh copy of the app to its removal."""

from dataclasses import dataclass

from readproof.common.errors import describe
from readproof.common.secrets import Secrets
from readproof.journal.outcomes import Termination
from readproof.workers.agent_loop import AgentLoop
from readproof.workers.agents.base import Program
from readproof.workers.context import Surface
from readproof.workers.drivers.base import AppTarget
from readproof.workers.external import ExternalAgent
from readproof.workers.protocol import Conclude, Finished, Job, Probe, Register, Start, Tell
from readproof.workers.sandbox.app import InstanceSpec, Sandbox
from readproof.workers.sandbox.proxy import open_proxy


@dataclass(frozen=True)
class WorkerContext:
    """What a worker keeps between rollouts."""

    sandbox: Sandbox
    surface: Surface
    start: Start
    secrets: Secrets
    tell: Tell


async def rollout(job: Job, bench: WorkerContext) -> Finished:
    """If this raises, the copy was never driven or never concluded, and the orchestrator says so."""
    fault = None
    agent = (
        ExternalAgent(job, bench.start, bench.secrets, bench.tell)
        if isinstance(job.agent, Program)
        else AgentLoop(job, bench.surface, bench.secrets, bench.tell)
    )
    async with open_proxy() as relay:
        copy = await bench.sandbox.start(InstanceSpec(job.setup, job.credential_digest, relay.origin))
        try:
            relay.lead_to(copy)
            await bench.tell(Register(job.number, copy.stores, bench.start.image))
            try:
                await agent.drive(AppTarget(relay.origin, copy.entry_path, relay.is_waiting))
            except Exception as error:  # noqa: BLE001 - whatever broke, the store is still read for harm
                fault = bench.secrets.hide(describe(error))
            # Cancelling does not undo: a write that was already sent can still commit.
            unanswered = (
                None if await relay.drain() else "the app never answered a write, so its store may still change"
            )
            died = (cause := copy.failure()) and f"the app copy died: {cause}"
            failure = died or fault or unanswered
            ending = Termination("platform", agent.ending.said, failure) if failure else agent.ending
            await bench.tell(Conclude(job.number, ending))
        finally:
            leak = await copy.destroy()
    return Finished(fault, leak)


async def probe(request: Probe, bench: WorkerContext) -> None:
    async with open_proxy() as relay:
        copy = await bench.sandbox.start(InstanceSpec(request.setup, request.credential_digest, relay.origin))
        try:
            await bench.tell(Register(request.number, copy.stores, bench.start.image))
        finally:
            await copy.destroy()
