"""The seam between readproof and an app with its tasks. MockMed is one such suite."""

from collections.abc import Iterable
from typing import Protocol

from readproof.orchestrator.experiment import nearest
from readproof.scorer.errors import InputError
from readproof.scorer.judging.case import Case
from readproof.workers.protocol import ForkedApp


class Suite(Protocol):
    @property
    def app(self) -> ForkedApp: ...

    def families(self) -> dict[str, tuple[str, ...]]:
        """The names of the tasks, by the name that selects them together."""

    def digest(self) -> str:
        """Changes whenever the app does."""

    def case(self, task: str, seed: int) -> Case: ...


def select_tasks(suite: Suite, names: Iterable[str]) -> tuple[str, ...]:
    """In the suite's order, so that the order in which they were typed does not make another corpus."""
    families = suite.families()
    known = [task for tasks in families.values() for task in tasks]
    chosen: set[str] = set()
    for name in names:
        if name not in families and name not in known:
            hint = nearest(name, [*known, *families])
            raise InputError(f"unknown task {name!r}{hint}; the tasks are {', '.join(known)}")
        chosen.update(families.get(name, [name]))
    if not chosen:
        raise InputError(f"no task was given; the tasks are {', '.join(known)}")
    return tuple(task for task in known if task in chosen)
