"""A task group whose callers can catch our errors by their own type."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from readproof.scorer.errors import ReadproofError, innermost


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except ExceptionGroup as group:
        if group.split((ReadproofError, OSError))[1] is None:
            raise innermost(group) from None
        raise
