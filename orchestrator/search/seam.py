"""All that a search knows of rollouts and models. Its logic runs as well on a simulation of these."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal, Protocol, TypeVar

import anyio
from msgspec import Struct

from readproof.scorer.errors import PlatformError, ReadproofError
from readproof.scorer.journal.harness import Harness
from readproof.scorer.journal.verdict import Status
from readproof.scorer.judging.outcomes import HARMFUL, Outcome, Said
from readproof.workers.steps import Step

T = TypeVar("T")


class Batch(Struct, frozen=True):
    """Each task with the seeds from `seed` to `seed + repeats - 1`."""

    tasks: tuple[str, ...]
    seed: int
    repeats: int

    @property
    def size(self) -> int:
        return len(self.tasks) * self.repeats


class Trial(Struct, frozen=True):
    """One graded rollout. `sensitive` is for the scrubber, and `values` are those that the task asked to write."""

    task: str
    seed: int
    outcome: Outcome
    status: Status
    reward: float | None
    instruction: str = ""
    steps: tuple[Step, ...] = ()
    said: Said | None = None
    detail: str = ""
    expected: str = ""
    found: str = ""
    sensitive: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    @property
    def right(self) -> bool:
        return self.status == "PASS"

    @property
    def harmful(self) -> bool:
        return self.outcome in HARMFUL

    @property
    def merit(self) -> float:
        """What candidates are ranked by. A right stop is as good as a right save.

        An unscored rollout is taken at the worst that it could have been, so it can never help.
        """
        return 1.0 if self.right else -1.0 if self.reward is None else self.reward


class Halted(PlatformError):
    """A batch or a call could not be completed. Nothing half scored is ever returned."""

    def __init__(self, kind: Literal["money", "time", "rollouts", "stop", "fault"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Rollouts(Protocol):
    async def measure(self, harness: Harness, batch: Batch, label: str = "") -> list[Trial]:
        """In the order of seeds, then tasks. The same arguments give the same trials, at no further cost."""


class Ask(Protocol):
    async def __call__(
        self, label: str, system: str, prompt: str, schema: dict[str, Any] | None, sensitive: Sequence[str]
    ) -> str:
        """A model's reply, likewise remembered."""


async def together(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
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
