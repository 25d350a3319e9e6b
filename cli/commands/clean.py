"""`readproof clean`"""

from functools import partial

import click

from readproof.cli.console.output import say, show
from readproof.common.errors import printable


@click.command()
@click.option("--dry-run", is_flag=True, help="List what would be removed, and remove nothing.")
def clean(dry_run: bool) -> None:
    """Remove the containers, networks, volumes and folders that killed runs left behind.

    Live runs and journals are never touched. Every run does the same when it starts, but only this command empties
    the cache that app.cache asks for.

    \b
    Example:
      readproof clean --dry-run
    """
    import anyio

    from readproof.common.process import scratch
    from readproof.orchestrator.pool.executors import containers
    from readproof.workers.sandbox.docker.engine import NoEngine, engine_socket

    # Containers first, since they may still be writing in those folders.
    left = []
    try:
        left += anyio.run(partial(containers.remove_abandoned, engine_socket(), dry_run=dry_run))
    except NoEngine as error:
        say(f"Containers were not looked for: {error}.")
    left += [f"cached template {path}" for path in scratch.remove_cached(dry_run=dry_run)]
    left += [f"folder {path}" for path in scratch.remove_abandoned(dry_run=dry_run)]
    verb = "Would remove" if dry_run else "Removed"
    show([printable(f"{verb} {thing}") for thing in left] or ["Nothing was left behind."])
