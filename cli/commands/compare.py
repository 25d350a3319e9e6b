"""`readproof compare`"""

import sys
from pathlib import Path

import click

from readproof.cli.console.drop_in import DropIn, missing_run_on_stdout, note_lines
from readproof.cli.console.output import say, show, warn
from readproof.cli.options.shared import format_option, rulings_option, runs_option
from readproof.cli.text.comparison import comparison_document, comparison_lines
from readproof.cli.text.tables import pretty_json
from readproof.journal.folder import RunFolder
from readproof.journal.reader import VerdictRow, read_run
from readproof.scorer.analysis import compare as analysis
from readproof.scorer.analysis.rulings import apply_rulings, read_rulings
from readproof.scorer.analysis.stats import JUDGED


@click.command(cls=DropIn)
@click.argument("base_id", metavar="BASE")
@click.argument("head_id", metavar="HEAD")
@runs_option
@click.option("--allow-corpus-drift", is_flag=True, help="Compare the shared cases even if the corpora differ.")
@rulings_option
@format_option("text", "markdown", "json")
def compare(base_id: str, head_id: str, runs: str, allow_corpus_drift: bool, rulings: Path | None, form: str) -> int:
    """List what changed between two runs.

    That is what regressed, was fixed, or lost or gained a measurement. Exits 1 on any regression, even one that is
    only chance, and 2 if the corpora differ. To gate an agent whose results vary, use `readproof check`.

    \b
    Example:
      readproof compare main pr --format markdown
    """
    with missing_run_on_stdout():
        folders = [RunFolder.find(runs, run_id) for run_id in (base_id, head_id)]
    ruled = read_rulings(rulings)
    base, head = (read_run(folder, VerdictRow, warn) for folder in folders)
    for run in (base, head):
        for note in note_lines(apply_rulings(run.cases, ruled)):
            say(note)
    if not any(row.status in JUDGED for row in head.cases.values()):
        warn(f"run {head_id!r} has no graded case, so nothing can regress; `readproof check` fails such a run")
    result = analysis.compare(base, head, allow_drift=allow_corpus_drift)
    if form == "json":
        sys.stdout.write(pretty_json(comparison_document(result)))
    else:
        show(comparison_lines(result, as_markdown=form == "markdown"))
    return result.exit_code
