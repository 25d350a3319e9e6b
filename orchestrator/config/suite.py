"""A suite: an app with its tasks, from an experiment file or from the table of built-in apps."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError, nearest
from readproof.common.secrets import Secrets
from readproof.common.templates import names_in
from readproof.journal.case import Case, Scalar
from readproof.journal.harness import MAIN, Harness
from readproof.journal.meta import Split
from readproof.orchestrator.config.app import parse_app
from readproof.orchestrator.config.browser import parse_browser
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.orchestrator.config.experiment import BUNDLED_HARNESSES, SECTIONS, Experiment
from readproof.orchestrator.config.harness import read_harness
from readproof.orchestrator.config.rows import read_rows
from readproof.orchestrator.config.staging import check_servers
from readproof.orchestrator.config.tasks import Rules, Task, WithFiles, families_of, parse_tasks
from readproof.orchestrator.config.toml import one_or_many, read_toml
from readproof.scorer.judging.evidence import stated_in
from readproof.workers.drivers.browser.spec import BrowserSpec
from readproof.workers.sandbox.app import AppSpec
from readproof.workers.sandbox.databases.spec import database_secrets

_BASE = Harness({MAIN: "Carry out the task on the screen, then report whether you saved it.\n"})


@dataclass(frozen=True)
class Suite:
    """An app and the tasks to do on it."""

    app: AppSpec
    tasks: Mapping[str, Task]
    # The names of the tasks, by the name that selects them together. The first is the default.
    families: dict[str, tuple[str, ...]]
    # Those that have a name rather than a folder.
    harnesses: dict[str, Harness]
    rules: Rules = field(default_factory=Rules)
    # The file that describes it, unless it is built in, and that file's `[app]` as it was written.
    file: str | None = None
    written_app: dict[str, Any] = field(default_factory=dict)
    # It changes whenever the app does. For an app from a file, it is None until a plan has been made.
    digest: str | None = None
    browser: BrowserSpec = field(default_factory=BrowserSpec)
    scripted_agent: str | None = None
    scripted_rules: Callable[[str, str], list[str]] | None = None
    # The names of the tasks that the app's desktop program cannot show.
    browser_only: frozenset[str] = frozenset()

    @property
    def has_rows(self) -> bool:
        """Whether cases come from finite lists of rows, rather than being drawn anew for each seed."""
        return any(task.rows for task in self.tasks.values())

    def with_rows(self, split: Split) -> Self:
        return replace(self, tasks={name: task.with_rows(split) for name, task in self.tasks.items()})

    def rows(self, task: str) -> int:
        """How many seeds it takes to use each of the task's rows once."""
        return len(self.tasks[task].rows) or 1

    def holds_out(self, task: str) -> bool:
        return self.tasks[task].holds_out

    def case(self, task: str, seed: int) -> Case:
        return self.tasks[task].case(seed)

    def parameters(self, task: str, seed: int) -> Mapping[str, Scalar]:
        return self.tasks[task].parameters(seed)

    def file_paths(self, case: Case) -> dict[str, Path]:
        task = self.tasks[case.task]
        return task.files(case.seed) if isinstance(task, WithFiles) else {}

    def files(self, case: Case) -> dict[str, bytes]:
        """The contents of the files that the case's agent can upload."""
        contents = {name: path.read_bytes() for name, path in self.file_paths(case).items()}
        if {name: digest_bytes(content) for name, content in contents.items()} != case.files:
            raise InputError(f"a file of task {case.task} has changed during the run")
        return contents

    def select(self, names: Iterable[str] | None) -> tuple[str, ...]:
        """The tasks that these names choose, in the suite's order, so that their order makes no other corpus."""
        chosen: set[str] = set()
        for name in list(self.families)[:1] if names is None else names:
            if name not in self.families and name not in self.tasks:
                hint = nearest(name, [*self.tasks, *self.families])
                raise InputError(f"unknown task {name!r}{hint}; the tasks are {', '.join(self.tasks)}")
            chosen.update(self.families.get(name, [name]))
        if not chosen:
            raise InputError(f"no task was given; the tasks are {', '.join(self.tasks)}")
        return tuple(task for task in self.tasks if task in chosen)

    def harness(self, name: str) -> Harness:
        """The one of that name, or else the one in that folder."""
        if name in self.harnesses:
            return self.harnesses[name]
        if not os.path.isdir(name):  # noqa: PTH112 - it takes any word, however long
            cause = f"exists only for {DEFAULT.title}" if name in BUNDLED_HARNESSES else "is not a folder"
            raise InputError(
                f"harness {name!r} {cause}; give {', '.join(sorted(self.harnesses))} or a folder with {MAIN}"
            )
        return read_harness(Path(name))

    def secrets(self) -> dict[str, str]:
        """One that is also an ordinary word of a task would be hidden there too, and fail every agent."""
        values = self.rules.secret_values() | database_secrets(self.app.databases)
        secrets = Secrets(values)
        for task in self.with_rows("all").tasks.values() if values else ():
            for case in map(task.case, range(len(task.rows))):
                wanted = (value for write in case.expected.writes for value in stated_in(write))
                text = " ".join([case.instruction, *map(str, wanted)])
                if secrets.hide(text) != text:
                    name = next((name for name, value in values.items() if value in text), "that it declares")
                    raise InputError(
                        f"task {case.task} holds the value of the secret {name}; "
                        "refer to a secret by its name in braces, and give it a value that is no ordinary word"
                    )
        return values


def load_suite(experiment: Experiment) -> Suite:
    return suite_of(experiment, read_toml(Path(experiment.file)) if experiment.file else {})


def suite_of(experiment: Experiment, written: dict[str, Any]) -> Suite:
    """`written` is what the experiment's file holds."""
    file = Path(experiment.file or "")
    if not (written.keys() - {"browser"}) & set(SECTIONS):
        return Suite(
            app=parse_app(read_toml(DEFAULT.definition), DEFAULT.definition),
            tasks=DEFAULT.tasks,
            families=DEFAULT.families(),
            harnesses={folder.name: Harness.read(folder) for folder in DEFAULT.harnesses.iterdir()},
            digest=DEFAULT.digest,
            browser=parse_browser(written, file),
            scripted_agent=DEFAULT.scripted_agent,
            scripted_rules=DEFAULT.scripted_rules,
            browser_only=DEFAULT.browser_only,
        )
    # Neither is copied into an instance: the file holds the expected values, and the journal grows with every run.
    app = parse_app(written, file, not_seed=(file.resolve(), Path(experiment.runs).resolve()))
    rules = Rules.parse(written, file)
    tables = [_with_rows_read(table, rules, file) for table in one_or_many(written.get("task"))]
    tasks = parse_tasks(written | {"task": tables}, rules, file)
    families = {"all": tuple(tasks)} | families_of(tasks)
    browser = parse_browser(written, file)
    check_servers(app, browser, rules.secrets)
    return Suite(app, tasks, families, {"base": _BASE}, rules, experiment.file, written["app"], browser=browser)


def _with_rows_read(task: object, rules: Rules, file: Path) -> object:
    """A `[[task]]` with the rows of the file that it names. Its parameters tell that file's header from a title."""
    if not isinstance(task, dict) or not isinstance(task.get("rows"), str):
        return task
    names = names_in([task.get(key) for key in ("instruction", "expect", "subject")])
    used = [name for name in dict.fromkeys(names) if name not in rules.secrets]
    return task | {"rows": read_rows(task["rows"], file.parent, f"{file}: task {task.get('name')}, rows", used)}
