"""`readproof verify`"""

from pathlib import Path

import click

from readproof.cli.options import key_option, runs_option
from readproof.cli.output import show, warn
from readproof.scorer.errors import InputError
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.receipts import keys
from readproof.scorer.receipts import verify as receipts
from readproof.scorer.receipts.chain import Damage, is_signed


@click.command()
@click.argument("run_id", metavar="RUN")
@runs_option
@key_option
def verify(run_id: str, runs: str, key: Path | None) -> int:
    """Check that a run's verdicts and evidence are as they were signed.

    Without --key, the signer must be this machine's key, under READPROOF_HOME. Exits 0 for an intact
    run, finished or not, and 1 for a damaged one, naming the place.
    """
    folder = RunFolder.find(runs, run_id)
    if not is_signed(folder):
        raise InputError(f"run {run_id!r} has no receipts, so there is nothing to verify it by")
    trusted = key or keys.public_key_path(keys.default_home())
    if key is None and not trusted.exists():
        raise InputError(f"this machine has no key at {trusted}; give the signer's public key with --key")
    public = keys.read_public_key(trusted)
    try:
        result = receipts.verify(folder, public)
    except Damage as damage:
        raise InputError(f"run {run_id!r} does not verify: {damage}") from None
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
