"""`readproof init`"""

from pathlib import Path

import click

from readproof.cli.console.output import show
from readproof.cli.options.shared import FILE
from readproof.cli.text.formatting import command
from readproof.common.errors import InputError, printable

STARTER = Path(__file__).parent.with_name("starter")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=FILE)
def init(folder: Path) -> None:
    """Write a commented experiment that runs.

    It comes with a small app, to replace with yours. No file is ever overwritten.

    \b
    Example:
      readproof init mine
    """
    sources = sorted(path for path in STARTER.rglob("*") if path.is_file() and path.suffix != ".pyc")
    targets = [folder / source.relative_to(STARTER) for source in sources]
    if taken := [target for target in targets if target.exists() or target.is_symlink()]:
        raise InputError(f"{taken[0]} is there already; give another folder: readproof init DIR")
    for source, target in zip(sources, targets, strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())
    file = folder / "experiment.toml"
    show([*(printable(f"wrote {target}") for target in targets), "", "Next:"])
    show([f"  {command('audit', file)}", f"  {command('run', file)}"])
