"""`readproof record`"""

from functools import partial
from pathlib import Path

import click

from readproof.cli.console.output import FOUND_FAULTS, INTERRUPTED, fail, say, show, warn
from readproof.cli.options.experiment import only_options, required_file_argument
from readproof.orchestrator.config.experiment import load_experiment


@click.command()
@required_file_argument
@click.option("--task", "name", required=True, metavar="NAME", help="The name of the new task.")
@click.option(
    "--cdp-port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="Open no window, and let a DevTools client connect to this port on 127.0.0.1.",
)
@click.option("--yes", is_flag=True, help="Accept every proposal, and ask nothing.")
@only_options("--chromium", "--concurrency")
def record(file: Path, name: str, cdp_port: int | None, yes: bool, **flags: object) -> int:
    """Write a task by doing it once in a browser.

    The file needs only [app] and a [[store]]. Do the task, and then press Enter here or close the window. Your steps
    are replayed with other values to learn what they store, and the task is added to the file once its audit is clean.

    Exits 0 if it was added; 1 if no task could be made; 2 if the audit found faults; 130 on Ctrl-C.

    \b
    Examples:
      readproof record experiment.toml --task add-visit
      readproof record experiment.toml --task add-visit --cdp-port 9222 --yes
    """
    import anyio

    from readproof.cli.console.asking import Terminal
    from readproof.cli.console.running import interruptible
    from readproof.cli.text.record import record_lines
    from readproof.orchestrator.record import recorder
    from readproof.orchestrator.record.replaying.rollouts import NothingToRecord

    experiment = load_experiment(file, **{key: value for key, value in flags.items() if value is not None})
    work = partial(recorder.record, experiment, name, cdp_port, Terminal(yes=yes))
    try:
        recorded, signalled = anyio.run(partial(interruptible, lambda stop: work(), at_once=True))
    except NothingToRecord as error:
        return fail(f"{error}. {file} is unchanged.")
    if recorded is None:
        say(f"The recording was interrupted, and {file} is unchanged.")
        return signalled or INTERRUPTED
    for warning in recorded.audit.warnings:
        warn(warning)
    show(record_lines(recorded, file))
    return 0 if recorded.audit.clean else FOUND_FAULTS
