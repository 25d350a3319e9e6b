"""`readproof report`"""

from pathlib import Path

import click

from readproof.cli.options import runs_option
from readproof.cli.output import show, warn


@click.command()
@click.argument("run_id", metavar="RUN")
@runs_option
def report(run_id: str, runs: Path) -> int:
    """Summarise a run: cases by status, and checks worst first."""
    from readproof.cli.text.summary import summary_lines
    from readproof.scorer.journal.folder import RunFolder
    from readproof.scorer.journal.reader import read_run
    from readproof.scorer.journal.rows import Row
    from readproof.scorer.journal.summary import summarise

    run = read_run(RunFolder.find(runs, run_id), Row, warn)
    show(summary_lines(summarise(run.cases.values())))
    return 0
