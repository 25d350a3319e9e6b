"""`readproof verify`"""

from pathlib import Path

import click

from readproof.cli.console.output import show, warn
from readproof.cli.options.shared import key_option, runs_option
from readproof.cli.trust import verified
from readproof.journal.folder import RunFolder
from readproof.scorer.receipts import keys


@click.command()
@click.argument("run_id", metavar="RUN")
@runs_option
@key_option
def verify(run_id: str, runs: str, key: Path | None) -> int:
    """Check that a run's verdicts and evidence are as they were signed.

    Without --key, the signer must be this machine's key, under READPROOF_HOME. Exits 0 for an intact
    run, finished or not, and 1 for a damaged one, naming the place.

    \b
    Examples:
      readproof verify nightly
      readproof verify nightly --key signing-key.pub
    """
    folder = RunFolder.find(runs, run_id)
    result, public = verified(folder, key)
    if result.run_id != folder.path.name:
        warn(f"this run was signed as {result.run_id!r}, and then copied or renamed")
    state = "intact" if result.finished else "intact but unfinished"
    show(
        [
            f"Run {run_id} is {state}: {result.graded} of {result.planned} cases are graded.",
            f"{result.verdicts} verdicts and their evidence match receipts signed by key {keys.key_id(public)[:16]}.",
        ]
    )
    return 0
