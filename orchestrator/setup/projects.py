"""`init --from`: recognising a project, and drafting the part of an experiment file that starts and reads it."""

import os
from collections.abc import Iterator
from pathlib import Path

from readproof.common.errors import InputError
from readproof.orchestrator.audit.advice import line
from readproof.orchestrator.setup.compose import compose_draft, compose_file
from readproof.orchestrator.setup.django import django_draft
from readproof.orchestrator.setup.folders import AppDraft, relative, seed_lines, sqlite_files

_MOST_LISTED = 20
_HEADER = """\
# Drafted by `readproof init --from`. Check it with `readproof doctor`, and add a task with `readproof record`.
# Agents will write to copies of this app, so it must hold only test data and lead to no live service.
"""


def draft_for(project: Path, folder: Path) -> AppDraft:
    """For an experiment file in `folder`. A Django site on SQLite starts faster by itself than in containers."""
    if not os.path.isdir(project):  # noqa: PTH112 - it takes any word, however long
        raise InputError(f"--from {project} is not a folder")
    project, folder = project.resolve(), folder.resolve()
    compose = compose_file(project)
    draft = django_draft(project, folder, only_on_sqlite=compose is not None)
    draft = draft or (compose_draft(compose, folder) if compose else _unknown(project, folder))
    draft.lines.insert(0, _HEADER)
    return draft


def _unknown(project: Path, folder: Path) -> AppDraft:
    found = [relative(path, project) for path in sqlite_files(project)]
    draft = AppDraft("neither a Django nor a Compose project", list(_unknown_lines(project, folder, found)))
    draft.notes += [f"SQLite file: {name}" for name in found[:_MOST_LISTED]] or ["It holds no SQLite file."]
    draft.notes.append("Write app.command, which starts the app on {port}, and check the [[store]].")
    return draft


def _unknown_lines(project: Path, folder: Path, databases: list[str]) -> Iterator[str]:
    yield from ("[app]", *seed_lines(project, folder), '# command = "./start --port {port}"', "", "[[store]]")
    yield line(["sqlite"], databases[0]) if databases else '# sqlite = "app.db"'
    yield from (f"# {line(['sqlite'], name)}" for name in databases[1:_MOST_LISTED])
