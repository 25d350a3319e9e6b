"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from readproof.orchestrator.config.experiment import SETTINGS

F = TypeVar("F", bound=Callable[..., Any])

# Not checked by click, so that an unreadable file gets our own message and exit code.
FILE = click.Path(path_type=Path, readable=False)

_RUNS = SETTINGS["runs"]
runs_option = click.option(_RUNS.flag, default=_RUNS.default, metavar=_RUNS.metavar, help=_RUNS.text, show_default=True)
key_option = click.option(
    "--key", type=FILE, metavar="PUB", help="The public key that must have signed: the signer's signing-key.pub."
)
rulings_option = click.option(
    "--rulings", type=FILE, metavar="FILE", help="Failed checks that a person has accepted, as JSON or YAML."
)
policy_option = click.option("--policy", type=FILE, metavar="FILE", help="What the run must achieve, as JSON.")


def format_option(*formats: str) -> Callable[[F], F]:
    text = f"How to print the result.  [default: {formats[0]}]"
    choice = click.Choice(formats)
    return click.option("--format", "form", type=choice, default=formats[0], metavar="|".join(formats), help=text)
