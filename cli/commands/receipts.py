"""The commands that rest on a run's receipts: `verify` and `regrade`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from readproof.cli.console.output import show, warn
from readproof.cli.options.experiment import file_argument
from readproof.cli.options.shared import key_option, runs_option
from readproof.cli.text.formatting import command, counted, signed_verdicts
from readproof.cli.text.gate import ledger_words
from readproof.cli.text.outcomes import confinement_words
from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder, RunNotFound, WorkFolder
from readproof.journal.meta import read_meta
from readproof.journal.verdict import read_verdicts
from readproof.scorer.receipts import keys
from readproof.scorer.receipts.chain import Verification, is_signed
from readproof.scorer.receipts.chain import verify as verify_receipts
from readproof.scorer.receipts.ledger import is_series, runs_of
from readproof.scorer.receipts.statements import VerificationError, WrongKey


@click.command()
@click.argument("run_id", metavar="RUN")
@runs_option
@key_option
def verify(run_id: str, runs: str, key: Path | None) -> None:
    """Check that a run's verdicts, evidence and ledger are as they were signed.

    Given a search or a repair, it checks all of its runs. Without --key, the signer must be this machine's key,
    under READPROOF_HOME. Exits 0 for an intact run, finished or not, and 1 for a damaged one, naming the place.

    \b
    Examples:
      readproof verify nightly
      readproof verify nightly --key signing-key.pub
    """
    try:
        folder = RunFolder.find(runs, run_id)
    except RunNotFound:
        places = (WorkFolder(path.resolve()) for path in (Path(runs, run_id), Path(run_id)))
        if (series := next(filter(is_series, places), None)) is None:
            raise
        show(_verified_series(series, key))
        return
    result, public = _verified(folder, key)
    if result.run_id != folder.path.name:
        warn(f"this run was signed as {result.run_id!r}, and then copied or renamed")
    state = "intact" if result.finished else "intact but unfinished"
    show(
        [
            f"Run {run_id} is {state}: {result.graded} of {result.planned} cases are graded.",
            f"{signed_verdicts(result.verdicts, keys.key_id(public))}.",
            *([f"Ledger: {ledger_words(result.ledger)}."] if result.ledger else []),
            f"Confinement: {confinement_words(result.confinement)}.",
            *_reset_lines(result.resets),
        ]
    )


@click.command()
@click.argument("source_id", metavar="RUN")
@file_argument
@runs_option
@click.option("--run-id", metavar="ID", help="Names the new run.  [default: RUN-regraded- and a digest of the rules]")
@key_option
def regrade(source_id: str, file: Path | None, runs: str, run_id: str | None, key: Path | None) -> None:
    """Score a run again under corrected rules, into a new signed run.

    The rules are those of EXPERIMENT.toml, by default the file that RUN was made from. It judges the saved reads,
    and starts no app or model. RUN must verify, and is left as it is.

    \b
    Example:
      readproof regrade nightly
    """
    import anyio

    from readproof.cli.text.run import table_lines
    from readproof.orchestrator.runner.regrade import regrade as regrade_run

    source = RunFolder.find(runs, source_id)
    _verified(source, key)
    meta = read_meta(source)
    assert meta is not None
    folder = anyio.run(regrade_run, source, meta, str(file) if file else meta.experiment, run_id, warn)
    old, new = ({verdict.case_id: verdict.outcome for verdict in read_verdicts(run)} for run in (source, folder))
    moves = Counter((old[case], outcome) for case, outcome in new.items() if case in old and old[case] != outcome)
    changed = ", ".join(f"{count} from {before} to {after}" for (before, after), count in moves.most_common())
    show([*table_lines(folder), f"Changed: {changed}." if moves else "No outcome changed."])
    show([f"Next: {command('report', folder.path.name, '--failures', runs=runs)}"])


def _verified_series(series: WorkFolder, key: Path | None) -> Iterator[str]:
    name = series.path.name
    results = [
        _verified(run, key)
        for run in runs_of(series)
        if is_signed(run) and (run.path.parent != series.path.parent or _is_held_out(run, name))
    ]
    if not results:
        raise InputError(f"{name!r} has no run with receipts, so there is nothing to verify it by")
    (last, public), verdicts = results[-1], sum(result.verdicts for result, _ in results)
    yield f"{name} is intact in {counted(len(results), 'run')}. Its summary is not signed."
    yield f"{signed_verdicts(verdicts, keys.key_id(public))}."
    yield from [f"Ledger: {ledger_words(last.ledger)}."] if last.ledger else []
    confinement = sum((Counter(result.confinement) for result, _ in results), Counter[str]())
    yield f"Confinement: {confinement_words(confinement)}."
    yield from _reset_lines(sum((Counter(result.resets) for result, _ in results), Counter[str]()))


def _reset_lines(counts: dict[str, int]) -> list[str]:
    words = {"fresh": "fresh", "store": "reset by restoring their stores", "command": "reset by the app's command"}
    parts = (f"{counts[kind]} {text}" for kind, text in words.items() if counts.get(kind))
    return [f"Instances: {', '.join(parts)}."] if counts.keys() - {"fresh"} else []


def _is_held_out(run: RunFolder, search: str) -> bool:
    return (meta := read_meta(run)) is not None and meta.search == search


def _verified(folder: RunFolder, key: Path | None) -> tuple[Verification, Ed25519PublicKey]:
    """Verify a run by the key that the user trusts: the one that they name, or else this machine's."""
    run_id = folder.path.name
    if not is_signed(folder):
        raise InputError(f"run {run_id!r} has no receipts, so there is nothing to verify it by")
    trusted = key or keys.public_key_path(keys.default_home())
    if key is None and not trusted.exists():
        raise InputError(f"this machine has no key at {trusted}; give the signer's public key with --key")
    public = keys.read_public_key(trusted)
    try:
        return verify_receipts(folder, public), public
    except VerificationError as damage:
        message = f"run {run_id!r} does not verify: {damage}"
        if key is None and isinstance(damage, WrongKey):
            message += "; if someone else ran it, give their signing-key.pub with --key"
        raise VerificationError(message) from None
