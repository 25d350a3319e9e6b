"""An experiment file's app and tasks, behind the seam that MockMed stands behind."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.errors import InputError, nearest
from readproof.common.secrets import Secrets
from readproof.journal.case import Case, Scalar
from readproof.journal.harness import MAIN, Harness
from readproof.journal.meta import Split
from readproof.orchestrator.config.app import parse_app, seed_files
from readproof.orchestrator.config.rows import Parameters, chosen
from readproof.orchestrator.config.tasks import Rules, Task
from readproof.orchestrator.config.toml import one_or_many
from readproof.orchestrator.pool.executors.containers import local_image_id
from readproof.workers.agents.replay import Script
from readproof.workers.sandbox.app import AppSpec

_BASE = Harness({MAIN: "Carry out the task on the screen, then report whether you saved it.\n"})


class FileSuite:
    has_rows = True
    scripted_rules = None

    def __init__(self, written: dict[str, Any], file: Path, runs: Path) -> None:
        if "app" not in written:
            raise InputError(f"{file} describes tasks or a store, but no [app]")
        self._written_app = written["app"]
        self._app = parse_app(written["app"], one_or_many(written.get("store")), file)
        # The file holds the expected values, and the journal grows with every run.
        self._not_seed = (file.resolve(), runs.resolve())
        self.rules = Rules.parse(written, file)
        tasks = [Task(task, n, self.rules, file) for n, task in enumerate(one_or_many(written.get("task")), 1)]
        if not tasks:
            raise InputError(f"{file} has no [[task]]")
        if twice := [name for name, count in Counter(task.name for task in tasks).items() if count > 1]:
            raise InputError(f"{file}: two tasks are named {twice[0]}")
        self._tasks = {task.name: task for task in tasks}
        self._rows = {task.name: task.rows for task in tasks}

    @cached_property
    def app(self) -> AppSpec:
        app = self._app
        files = tuple(seed_files(Path(app.seed), self._not_seed)) if app.seed else ()
        # By its id, so that a tag which moves during a run changes nothing.
        image = replace(app.image, name=local_image_id(app.image.name)) if app.image else None
        return replace(app, seed_files=files, image=image)

    def digest(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        app = self.app
        settings = {key: value for key, value in self._written_app.items() if key.replace("-", "_") != "start_seconds"}
        files = {name: _contents(Path(app.seed, name)) for name in app.seed_files}
        return digest_value([settings, app.stores, app.image and app.image.name, list(map(repr, files.items()))])

    def families(self) -> dict[str, tuple[str, ...]]:
        families = {"all": tuple(self._tasks)}
        for family in dict.fromkeys(name.partition("/")[0] for name in self._tasks if "/" in name):
            families[family] = tuple(name for name in self._tasks if name.partition("/")[0] == family)
        return families

    def with_rows(self, which: Split) -> "FileSuite":
        other = copy(self)
        other._rows = {name: chosen(task.rows, task.held_out, which) for name, task in self._tasks.items()}
        return other

    def rows(self, task: str) -> int:
        return len(self._rows[task])

    def holds_out(self, task: str) -> bool:
        return len(chosen(self._tasks[task].rows, self._tasks[task].held_out, "held-out")) < len(self._tasks[task].rows)

    def case(self, task: str, seed: int) -> Case:
        return self._tasks[task].case(self._row(task, seed), seed)

    def parameters(self, task: str, seed: int) -> Mapping[str, Scalar]:
        return self._tasks[task].parameters(self._row(task, seed))

    def solution(self, task: str) -> Script | None:
        return self._tasks[task].solution

    def harnesses(self) -> dict[str, Harness]:
        return {"base": _BASE}

    def secrets(self) -> dict[str, str]:
        """One that is also an ordinary word of a task would be hidden there too, and fail every agent."""
        values = self.rules.secret_values()
        secrets = Secrets(values)
        for task in self._tasks.values() if values else ():
            for case in (task.case(row, 0) for row in task.rows):
                wanted = (value for write in case.expected.writes for value in (write.where | write.values).values())
                text = " ".join([case.instruction, *map(str, wanted)])
                if secrets.hide(text) != text:
                    name = next((name for name, value in values.items() if value in text), "that it declares")
                    raise InputError(
                        f"task {task.name} holds the value of the secret {name}; "
                        "refer to a secret by its name in braces, and give it a value that is no ordinary word"
                    )
        return values

    def unused_codes(self) -> list[str]:
        """A misspelt name would otherwise show only as wrong values."""
        writes = [write for task in self._tasks for write in self.case(task, 0).expected.writes]
        used = {f"{write.table}.{column}" for write in writes for column in write.values | write.where}
        names = map(".".join, self.rules.codes)
        return [f"no task expects a value for codes.{name}{nearest(name, used)}" for name in names if name not in used]

    def _row(self, task: str, seed: int) -> Parameters:
        return self._rows[task][seed % len(self._rows[task])]


def _contents(path: Path) -> str:
    try:
        if path.is_symlink() or path.is_dir():
            return str(path.readlink()) if path.is_symlink() else ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"app.seed: cannot read {path}: {error.strerror}") from None
