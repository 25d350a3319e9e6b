"""Letting all the workers of a command, in all of its sessions, share one run of `prepare`."""

from contextlib import AsyncExitStack
from pathlib import Path

from msgspec.structs import replace

from readproof.common.process.managed import ManagedProcess
from readproof.common.process.scratch import scratch_folder
from readproof.workers.protocol import WorkerConfig

_UNTIL_STOPPED = ("sleep", str(2**31 - 1))


class SharedTemplates(AsyncExitStack):
    """The folders in which workers on this machine keep templates. With `fresh`, none comes from `app.cache`."""

    def __init__(self, *, fresh: bool = False) -> None:
        super().__init__()
        self._fresh = fresh
        self._folders: dict[str, Path] = {}
        self._secrets: dict[str, str] = {}

    def with_same_secrets(self, config: WorkerConfig) -> WorkerConfig:
        """A template holds the secrets that were made up for the first session."""
        return replace(config, secrets={name: self._secrets.setdefault(name, v) for name, v in config.secrets.items()})

    async def with_folder(self, config: WorkerConfig, app_digest: str) -> WorkerConfig:
        if not (config.app.prepare or config.app.databases) or (config.cache_key and not self._fresh):
            return config
        if app_digest not in self._folders:
            folder = self._folders[app_digest] = self.enter_context(scratch_folder())
            # Only for its reaper, which removes the folder even if readproof is killed.
            await self.enter_async_context(ManagedProcess(_UNTIL_STOPPED, folder, {}, scratch=folder))
        return replace(config, shared_folder=str(self._folders[app_digest]), cache_key=None)
