"""Flags that several commands share."""

from pathlib import Path

import click

runs_option = click.option(
    "--runs",
    type=click.Path(path_type=Path, readable=False),
    default=Path("runs"),
    metavar="DIR",
    help="The journal: one folder for each run.  [default: runs]",
)

key_option = click.option(
    "--key",
    type=click.Path(path_type=Path, readable=False),
    metavar="PUB",
    help="The public key that must have signed the run: the signer's signing-key.pub.",
)
