"""The commands that show results as web pages: `view` and `publish`."""

import errno
import socket
from pathlib import Path

import click

from readproof.cli.console.output import show, warn
from readproof.cli.options.shared import FILE, key_option, runs_option
from readproof.common.errors import InputError, printable
from readproof.common.files import replace_file
from readproof.journal.folder import RunFolder
from readproof.scorer.receipts.keys import read_public_key


@click.command()
@runs_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8484, show_default=True, metavar="N", help="0 takes a free one."
)
@click.option("--listen", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="For use in a container.")
@key_option
def view(runs: str, port: int, listen: str, key: Path | None) -> None:
    """Serve the journal as read-only pages, until Ctrl-C.

    \b
    Example:
      readproof view --runs runs
    """
    import uvicorn

    from readproof.cli.viewer.app import viewer_app

    if Path(runs).exists() and not Path(runs).is_dir():
        raise InputError(f"--runs {runs} is not a folder")
    if key:
        read_public_key(key)
    try:
        listener = socket.create_server((listen, port))
    except OSError as error:
        cause = "it is in use; give another --port, or 0" if error.errno == errno.EADDRINUSE else error.strerror
        raise InputError(f"cannot listen on {listen} port {port}: {cause}") from None
    if not Path(runs).exists():
        warn(f"there is no folder {runs} yet; the pages fill once a run writes there")
    if not listener.getsockname()[0].startswith("127."):
        warn("the pages have no login: whoever can reach this port can read the journal")
    print(printable(f"Serving {runs} at http://127.0.0.1:{listener.getsockname()[1]}/"), flush=True)
    config = uvicorn.Config(viewer_app(Path(runs), key), ws="none", lifespan="off", log_level="warning")
    uvicorn.Server(config).run([listener])


@click.command()
@click.argument("run_id", metavar="RUN")
@runs_option
@click.option("--out", type=FILE, metavar="FILE", help="Where to write it.  [default: RUN.html]")
@click.option("--publish-anyway", is_flag=True, help="Publish in spite of ERROR cases or damage. The page says so.")
@click.option("--no-receipts", is_flag=True, help="Leave out evidence lines, screens and outputs.")
@key_option
def publish(
    run_id: str, runs: str, out: Path | None, publish_anyway: bool, no_receipts: bool, key: Path | None
) -> None:
    """Write a run as one HTML page, to attach to a pull request.

    Exits 1, writing nothing, if a case ended in ERROR or the receipts do not verify. Unless you give
    --no-receipts, the page holds values from the app's screens and store.

    \b
    Example:
      readproof publish nightly --out proof.html
    """
    from readproof.cli.viewer.proof import proof_page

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
