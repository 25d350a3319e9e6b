"""`readproof regrade`"""

from collections import Counter
from pathlib import Path

import click

from readproof.cli.console.output import command, show, warn
from readproof.cli.options.experiment import file_argument
from readproof.cli.options.shared import key_option, runs_option


@click.command()
@click.argument("source_id", metavar="RUN")
@file_argument
@runs_option
@click.option("--run-id", metavar="ID", help="Names the new run.  [default: RUN-regraded- and a digest of the rules]")
@key_option
def regrade(source_id: str, file: Path | None, runs: str, run_id: str | None, key: Path | None) -> int:
    """Score a run again under corrected rules, into a new signed run.

    The rules are those of EXPERIMENT.toml, by default the file that RUN was made from. It judges the saved reads,
    and starts no app or model. RUN must verify, and is left as it is.

    \b
    Example:
      readproof regrade nightly
    """
    import anyio

    from readproof.cli.text.closing import table_lines
    from readproof.cli.trust import verified
    from readproof.journal.folder import RunFolder
    from readproof.journal.meta import read_meta
    from readproof.journal.verdict import read_verdicts
    from readproof.orchestrator.runner.regrade import regrade as regrade_run

    source = RunFolder.find(runs, source_id)
    verified(source, key)
    meta = read_meta(source)
    assert meta is not None
    folder = anyio.run(regrade_run, source, meta, str(file) if file else meta.experiment, run_id, warn)
    old, new = ({verdict.case_id: verdict.outcome for verdict in read_verdicts(run)} for run in (source, folder))
    moves = Counter((old[case], outcome) for case, outcome in new.items() if case in old and old[case] != outcome)
    changed = ", ".join(f"{count} from {before} to {after}" for (before, after), count in moves.most_common())
    show([*table_lines(folder), f"Changed: {changed}." if moves else "No outcome changed."])
    show([f"Next: {command('report', folder.path.name, '--failures', runs=runs)}"])
    return 0
