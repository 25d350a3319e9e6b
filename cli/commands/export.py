"""`readproof export`"""

import math
from pathlib import Path

import click

from readproof.cli.console.drop_in import DropIn, missing_run_on_stdout, note_lines
from readproof.cli.console.output import show, warn
from readproof.cli.options.shared import FILE, rulings_option, runs_option
from readproof.cli.text.tables import pretty_json
from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder
from readproof.journal.reader import FullRow, read_run
from readproof.scorer.analysis import export as analysis
from readproof.scorer.analysis.rulings import apply_rulings, read_rulings


@click.command(cls=DropIn)
@click.argument("run_id", metavar="RUN")
@runs_option
@click.option("--out", metavar="FILE", help="Where to write.  [default: RUN.json]")
@click.option("--name", help="The experiment's name.  [default: RUN]")
@click.option("--label", help="The system under test.  [default: RUN]")
@click.option("--quality-bar", type=float, default=0.0, metavar="SHARE", help="The pass rate asked for.")
@click.option("--task-summary", default="", help="A line on what the cases ask.")
@click.option("--traces", type=FILE, metavar="DIR", help="Write whole traces of a run or a search here instead.")
@rulings_option
def export(
    run_id: str,
    runs: str,
    out: str | None,
    name: str | None,
    label: str | None,
    quality_bar: float,
    task_summary: str,
    traces: Path | None,
    rulings: Path | None,
) -> int:
    """Write a run as one JSON document, or as whole traces.

    `redcrown push` accepts the document. It holds the evidence lines.

    \b
    Examples:
      readproof export nightly --out nightly.json
      readproof export night --traces traces
    """
    if traces is not None:
        from readproof.orchestrator.search.output.traces import export_traces

        show([f"wrote {traces}: {export_traces(Path(runs), run_id, traces)} traces; start at index.md"])
        return 0
    if not math.isfinite(quality_bar):
        raise InputError("--quality-bar must be a number")
    with missing_run_on_stdout():
        run = read_run(RunFolder.find(runs, run_id), FullRow, warn)
    notes = apply_rulings(run.cases, read_rulings(rulings))
    document = analysis.export(
        run,
        name=run_id if name is None else name,
        label=run_id if label is None else label,
        quality_bar=quality_bar,
        task_summary=task_summary,
    )
    out = out or f"{run.folder.path.name}.json"
    try:
        own = (run.folder.meta, run.folder.head, run.folder.receipts, *run.folder.shards)
        if Path(out).resolve() in map(Path.resolve, own):
            raise InputError(f"{out} is part of the run; choose another --out")
        Path(out).write_text(pretty_json(document), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    counted = f", {len(notes)} ruling notes" if notes else ""
    show([f"wrote {out}: {len(run.cases)} cases{counted}", *note_lines(notes)])
    return 0
