"""`readproof view`"""

import errno
import socket
from pathlib import Path

import click

from readproof.cli.console.output import warn
from readproof.cli.options.shared import key_option, runs_option
from readproof.common.errors import InputError, printable

PORT = 8484


@click.command()
@runs_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=PORT, metavar="N", help=f"0 takes a free one.  [default: {PORT}]"
)
@click.option("--listen", default="127.0.0.1", metavar="ADDRESS", help="For use in a container.  [default: 127.0.0.1]")
@key_option
def view(runs: str, port: int, listen: str, key: Path | None) -> int:
    """Serve the journal as read-only pages, until Ctrl-C.

    \b
    Example:
      readproof view --runs runs
    """
    import uvicorn

    from readproof.cli.viewer.app import viewer_app
    from readproof.scorer.receipts.keys import read_public_key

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
    return 0
