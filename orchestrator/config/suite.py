"""The seam between readproof and an app with its tasks. MockMed is one such suite."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Protocol

from readproof.common.errors import InputError, nearest
from readproof.journal.case import Case, Scalar
from readproof.journal.harness import Harness
from readproof.journal.meta import Split
from readproof.mockmed.tasks import MockMed
from readproof.orchestrator.config.experiment import SECTIONS, Experiment
from readproof.orchestrator.config.toml import read_toml
from readproof.workers.agents.replay import Script
from readproof.workers.sandbox.app import App


class Suite(Protocol):
    @property
    def has_rows(self) -> bool:
        """Whether cases come from a finite list of rows, rather than being drawn anew for each seed."""

    @property
    def scripted_rules(self) -> Callable[[str, str], list[str]] | None:
        """The scripted proposer's rules, if the app has any."""

    @property
    def app(self) -> App: ...

    def digest(self) -> str:
        """Changes whenever the app does."""

    def families(self) -> dict[str, tuple[str, ...]]:
        """The names of the tasks, by the name that selects them together. The first is the default."""

    def with_rows(self, which: Split) -> "Suite": ...

    def rows(self, task: str) -> int:
        """How many seeds it takes to meet each of the task's rows once."""

    def holds_out(self, task: str) -> bool:
        """Whether its held-out cases differ from its training cases."""

    def case(self, task: str, seed: int) -> Case: ...

    def parameters(self, task: str, seed: int) -> Mapping[str, Scalar]:
        """What a script can refer to."""

    def solution(self, task: str) -> Script | None: ...

    def harnesses(self) -> dict[str, Harness]:
        """Those that have a name rather than a folder."""

    def secrets(self) -> dict[str, str]: ...


def load_suite(experiment: Experiment) -> Suite:
    written = read_toml(Path(experiment.file)) if experiment.file else {}
    if not experiment.file or not written.keys() & SECTIONS:
        return MockMed()
    from readproof.orchestrator.config.file_suite import FileSuite

    return FileSuite(written, Path(experiment.file), Path(experiment.runs))


def task_names(suite: Suite) -> list[str]:
    return list(dict.fromkeys(task for tasks in suite.families().values() for task in tasks))


def select_tasks(suite: Suite, names: Iterable[str] | None) -> tuple[str, ...]:
    """In the suite's order, so that the order in which they were typed does not make another corpus."""
    families = suite.families()
    known = task_names(suite)
    chosen: set[str] = set()
    for name in list(families)[:1] if names is None else names:
        if name not in families and name not in known:
            hint = nearest(name, [*known, *families])
            raise InputError(f"unknown task {name!r}{hint}; the tasks are {', '.join(known)}")
        chosen.update(families.get(name, [name]))
    if not chosen:
        raise InputError(f"no task was given; the tasks are {', '.join(known)}")
    return tuple(task for task in known if task in chosen)
