"""What `report`, `compare` and `export` share, so that they can stand in for `redcrown harness`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from readproof.cli.console.output import fail, show
from readproof.journal.folder import RunNotFound


class DropIn(click.Command):
    """Jobs built around redcrown expect a mistyped flag to exit 2, and a missing run to be told on stdout."""

    usage_exit_code = 2


@contextmanager
def missing_run_on_stdout() -> Iterator[None]:
    try:
        yield
    except RunNotFound as error:
        raise click.exceptions.Exit(refuse(str(error), f"{error}; {error.hint}")) from None


def refuse(for_jobs: str, for_people: str) -> int:
    """A terminal shows both streams, and there the second is enough."""
    if not sys.stdout.isatty():
        show([f"error: {for_jobs}"])
    return fail(for_people)


def note_lines(notes: Iterable[str]) -> list[str]:
    return [f"ruling note: {note}" for note in notes]
