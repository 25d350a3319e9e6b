"""What `report`, `compare` and `export` share, so that they can stand in for `redcrown harness`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from readproof.cli.output import BAD_INPUT, say, show
from readproof.scorer.journal.folder import RunNotFound


class DropIn(click.Command):
    """Jobs built around redcrown expect a mistyped flag to exit 2, and a missing run to be told on stdout."""

    usage_exit_code = 2


@contextmanager
def missing_run_on_stdout() -> Iterator[None]:
    try:
        yield
    except RunNotFound as error:
        show([f"error: {error}"])
        say(f"{error}; {error.hint}")
        raise click.exceptions.Exit(BAD_INPUT) from None


def note_lines(notes: Iterable[str]) -> list[str]:
    return [f"ruling note: {note}" for note in notes]
