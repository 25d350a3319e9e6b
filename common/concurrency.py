"""Running async jobs side by side."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from readproof.common.errors import ReadproofError, innermost

T = TypeVar("T")


async def gather(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Every job runs to its end before an error is raised, so that no paid rollout is cut off by a sibling."""
    results: dict[int, T] = {}
    errors: list[ReadproofError | OSError] = []

    async def one(index: int, job: Callable[[], Awaitable[T]]) -> None:
        try:
            results[index] = await job()
        except (ReadproofError, OSError) as error:
            errors.append(error)

    async with anyio.create_task_group() as tasks:
        for index, job in enumerate(jobs):
            tasks.start_soon(one, index, job)
    if errors:
        raise errors[0]
    return [results[index] for index in sorted(results)]


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group whose callers can catch our errors by their own type."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except ExceptionGroup as group:
        if group.split((ReadproofError, OSError))[1] is None:
            raise innermost(group) from None
        raise


class Outbox:
    """Bytes that are put in without waiting, and that one task takes out, all that there are at a time."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._changed: anyio.Event | None = None
        self._closed = False

    def put(self, data: bytes) -> None:
        if data and not self._closed:
            self._parts.append(data)
            self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    async def take(self) -> bytes:
        """Empty only once it is closed, and all has been taken."""
        if not (self._parts or self._closed):
            self._changed = anyio.Event()
            await self._changed.wait()
        parts, self._parts = self._parts, []
        return b"".join(parts)

    def _wake(self) -> None:
        if self._changed:
            self._changed.set()
