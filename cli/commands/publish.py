"""`readproof publish`"""

from pathlib import Path

import click

from readproof.cli.console.output import show
from readproof.cli.options.shared import FILE, key_option, runs_option
from readproof.common.errors import InputError, printable
from readproof.common.files import replace_file
from readproof.journal.folder import RunFolder


@click.command()
@click.argument("run_id", metavar="RUN")
@runs_option
@click.option("--out", type=FILE, metavar="FILE", help="Where to write it.  [default: RUN.html]")
@click.option("--publish-anyway", is_flag=True, help="Publish in spite of ERROR cases or damage. The page says so.")
@click.option("--no-receipts", is_flag=True, help="Leave out evidence lines, screens and outputs.")
@key_option
def publish(run_id: str, runs: str, out: Path | None, publish_anyway: bool, no_receipts: bool, key: Path | None) -> int:
    """Write a run as one HTML page, to attach to a pull request.

    Exits 1, writing nothing, if a case ended in ERROR or the receipts do not verify. Unless you give
    --no-receipts, the page holds values from the app's screens and store.

    \b
    Example:
      readproof publish nightly --out proof.html
    """
    from readproof.cli.viewer.proof import proof_page
    from readproof.scorer.receipts.keys import read_public_key

    folder = RunFolder.find(runs, run_id)
    out = out or Path(f"{folder.path.name}.html")
    if out.is_dir() or (out.exists() and out.resolve().is_relative_to(folder.path.resolve()) and out.suffix != ".html"):
        raise InputError(f"--out {out} is a folder, or a part of the run; name an HTML file")
    if key:
        read_public_key(key)
    page = proof_page(folder, key, anyway=publish_anyway, evidence=not no_receipts)
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_file(out, page)
    show([printable(f"Wrote {out} ({len(page) // 1024 + 1:,} KiB).")])
    return 0
