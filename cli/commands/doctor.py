"""`readproof doctor`"""

from pathlib import Path

import click

from readproof.cli.console.output import FOUND_FAULTS, INTERRUPTED, show
from readproof.cli.options.experiment import file_argument
from readproof.cli.text.formatting import counted


@click.command()
@file_argument
def doctor(file: Path | None) -> int:
    """Check the browser, confinement, Docker, the app, its store and the model's key.

    It says how to fix whatever is wrong, and calls no model. Without a file, it starts the built-in app.
    Exits 2 if something that the experiment needs does not work.

    \b
    Examples:
      readproof doctor
      readproof doctor experiment.toml
    """
    import anyio

    from readproof.cli.console.running import interruptible
    from readproof.orchestrator.setup.doctor import examine

    async def work(stop: anyio.Event) -> int:
        problems = 0
        async for found in examine(file):
            problems += found.status == "problem"
            output = (f"| {line}" for line in found.output.splitlines())
            more = (f"{'':22}{line}" for line in (*output, *([f"Fix: {found.fix}"] if found.fix else [])))
            show([f"{found.status:9}{found.name:13}{found.detail}", *more])
        show(["", f"Found {counted(problems, 'problem')}." if problems else "Found no problem."])
        return FOUND_FAULTS if problems else 0

    code, signalled = anyio.run(lambda: interruptible(work, at_once=True))
    return signalled or INTERRUPTED if code is None else code
