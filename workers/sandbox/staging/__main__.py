"""The keeper's process. It holds a staging server for one rollout at a time, and resets it after each.

It is a process of its own so that it outlives a kill of readproof, and can still undo the rollout that was cut short.
"""

import sys
from pathlib import Path

import anyio

from readproof.common.errors import PlatformError
from readproof.common.process.reaper import take_standard_input
from readproof.common.process.scratch import using
from readproof.common.rpc import RpcChannel, Send, is_yes
from readproof.common.secrets import Secrets
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.instances import Instance
from readproof.workers.sandbox.ready import check_answers
from readproof.workers.sandbox.staging.lock import holding
from readproof.workers.sandbox.staging.protocol import Held, Hold, KeeperConfig, Released
from readproof.workers.sandbox.staging.sandbox import StagingSandbox

# After a kill, for the browser to end and for its last write to land.
_LAST_WRITE_SECONDS = 1


class Keeper:
    """The handler of the orchestrator's requests."""

    _sandbox: StagingSandbox

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._instances: dict[int, Instance] = {}
        self._not_reset: set[int] = set()
        self.channel = RpcChannel("the orchestrator", KeeperConfig | Hold, self._handle)

    async def _handle(self, request: KeeperConfig | Hold, send: Send) -> Released | None:
        if isinstance(request, KeeperConfig):
            self._sandbox = StagingSandbox(request.app, Secrets(request.secrets), self._scratch)
            return None
        number = request.server
        async with holding(self._sandbox.app.staging[number].url):
            if number not in self._instances:
                await self._meet(number)
            if number in self._not_reset and (failure := await self._reset(number)):
                raise PlatformError(failure)
            try:
                while is_yes(await send(Held())):
                    if failure := await self._reset(number):
                        raise PlatformError(failure)
            finally:
                with anyio.CancelScope(shield=True):
                    await anyio.sleep(_LAST_WRITE_SECONDS if self.channel.closed else 0)
                    failure = await self._reset(number)
        return Released(failure)

    async def _meet(self, number: int) -> None:
        """What a reset brings back is the stores as we find them, or else whatever the command makes of them."""
        app, instance = self._sandbox.app, await self._sandbox.start(InstanceSpec({}, "", server=number))
        await check_answers(instance.site, app.ready_path or "/", app.start_seconds, self._sandbox.hide)
        if app.reset_kind == "store":
            await instance.save_stores(self._scratch)
        else:
            self._not_reset.add(number)
        self._instances[number] = instance

    async def _reset(self, number: int) -> str | None:
        instance = self._instances[number]
        self._not_reset.add(number)
        if failure := await instance.reset():
            return f"{instance.site.url} was not reset: {failure}"
        self._not_reset.remove(number)
        return None


if __name__ == "__main__":
    # After a kill, another run's sweep would otherwise remove the saved stores before they are restored.
    with using(folder := Path(sys.argv[1])):
        anyio.run(Keeper(folder).channel.serve, take_standard_input())
