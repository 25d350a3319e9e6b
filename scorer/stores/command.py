"""The store that is read by a command of the user's."""

import os
from pathlib import Path
from typing import Any, ClassVar, Self

import anyio
from msgspec import field
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.files import MIB
from readproof.common.process.commands import Command, InstanceEnv, arguments
from readproof.common.process.managed import ManagedProcess
from readproof.journal.snapshot import Snapshot
from readproof.scorer.stores.base import BaseStore, StoreAccess, check_size, parse_tables


class CommandStore(BaseStore, frozen=True, tag="CommandStore"):
    """A program that prints JSON. It is run in the instance's folder."""

    settings: ClassVar[dict[str, Any]] = {"command": Command}

    command: Command
    folder: str = ""
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        if not section.command:
            raise InputError(f"{place}.command is empty")
        return cls(section.command)

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        command = arguments(self.command, instance.placeholders)
        return replace(self, command=command, folder=str(instance.folder), env=instance.env)

    @property
    def source(self) -> str:
        return "a command"

    async def read(self, access: StoreAccess) -> Snapshot:
        ours, theirs = os.pipe()
        with os.fdopen(ours, "rb"):
            with os.fdopen(theirs, "wb"):
                process = ManagedProcess(self.command, Path(self.folder), self.env, descriptors={1: theirs})
            async with process:
                body = await _read_all(ours)
                if code := await process.wait():
                    raise ValueError(f"its command exited with {code}: {' '.join(process.output()[-2000:].split())}")
        return parse_tables(body, self.table)


async def _read_all(pipe: int) -> bytes:
    body = bytearray()
    while True:
        await anyio.wait_readable(pipe)
        if not (chunk := os.read(pipe, MIB)):
            return bytes(body)
        body += chunk
        check_size(len(body))
