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
