"""Giving each rollout an instance behind a proxy: a fresh one, or one that was used before and is now reset."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from readproof.common.process.ports import reserved_port
from readproof.journal.verdict import Reset
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.instances import BaseSandbox, Instance
from readproof.workers.sandbox.proxy import AppProxy, open_proxy


@dataclass
class Lease:
    """An instance while one rollout has it. `reset` says how it came to its starting state."""

    instance: Instance
    proxy: AppProxy
    reset: Reset
    # Why the instance that was to be reset for this rollout was replaced instead.
    failed_reset: str | None = None
    # Whether an agent has been let at it.
    is_used: bool = False
    # Whether another rollout can have it.
    is_sound: bool = False
    # Why it may still be there, once it should not be.
    leak: str | None = None


class Supply:
    """The source of a worker's instances, which keeps those of an app with `reset` between rollouts."""

    def __init__(self, sandbox: BaseSandbox) -> None:
        self._sandbox = sandbox
        self._app = sandbox.app
        # A staging server is reset by its keeper, in which every worker takes its turn.
        self._reuses = self._app.reset is not None and not self._app.staging
        self._idle: list[Lease] = []

    @asynccontextmanager
    async def lease(self, spec: InstanceSpec, *, fresh: bool = False) -> AsyncIterator[Lease]:
        kept = None
        try:
            async with AsyncExitStack() as stack:
                reused = await self._reuse(stack) if self._idle and not fresh else None
                lease = reused if isinstance(reused, Lease) else await self._start(spec, stack, reused)
                try:
                    yield lease
                finally:
                    if self._reuses and lease.is_sound:
                        kept = lease
                    else:
                        lease.leak = await lease.instance.destroy()
        finally:
            # Only now, since the next rollout's proxy needs the port of this one's.
            if kept:
                self._idle.append(kept)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().instance.destroy()

    async def _start(self, spec: InstanceSpec, stack: AsyncExitStack, failed_reset: str | None) -> Lease:
        with ExitStack() as held:
            # The app may have been told its address, so that must be the same for each of its rollouts.
            port = held.enter_context(reserved_port()) if self._reuses else 0
            proxy = await stack.enter_async_context(open_proxy(port))
            instance = await self._sandbox.start(replace(spec, origin=proxy.origin))
            instance.resources.enter_context(held.pop_all())
        if self._reuses and self._app.reset_kind == "store":
            try:
                await instance.save_stores(self._sandbox.scratch)
            except BaseException:
                await instance.destroy()
                raise
        reset = self._app.reset_kind if self._app.staging else "fresh"
        return Lease(instance, proxy, reset, failed_reset, is_sound=True)

    async def _reuse(self, stack: AsyncExitStack) -> Lease | str:
        """An idle instance, or why it had to be destroyed."""
        last, lease = self._idle.pop(), None
        instance = last.instance
        try:
            if cause := await instance.failure():
                return f"the instance died between rollouts: {cause}"
            if last.is_used and (failure := await self._reset(instance, last.proxy.port)):
                return failure
            proxy = await stack.enter_async_context(open_proxy(last.proxy.port))
            lease = Lease(instance, proxy, self._app.reset_kind if last.is_used else last.reset)
            return lease
        finally:
            if lease is None:
                await instance.destroy()

    async def _reset(self, instance: Instance, port: int) -> str | None:
        """The command may use `{url}`. It has a proxy of its own, so that its requests are not taken for an agent's."""
        async with open_proxy(port) as proxy:
            proxy.lead_to(instance.address, ())
            return await instance.reset()
