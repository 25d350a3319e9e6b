"""`readproof init`"""

from pathlib import Path

import click

from readproof.cli.console.output import show
from readproof.cli.options.experiment import USUAL_FILE
from readproof.cli.options.shared import FILE
from readproof.cli.text.formatting import command
from readproof.common.errors import InputError, printable

STARTER = Path(__file__).parent.with_name("starter")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=FILE)
@click.option("--from", "project", type=FILE, metavar="DIR", help="Draft [app] and its store for the project there.")
def init(folder: Path, project: Path | None) -> None:
    """Write an experiment file: a sample that runs, or a draft for your own project.

    The sample comes with a small app. --from recognises a Django or a Compose project, and of any other it lists the
    SQLite files. No file is ever overwritten.

    \b
    Examples:
      readproof init mine
      readproof init trial --from ~/code/clinic
    """
    file = folder / USUAL_FILE
    if project is None:
        sources = sorted(path for path in STARTER.rglob("*") if path.is_file() and path.suffix != ".pyc")
        _write({folder / source.relative_to(STARTER): source.read_bytes() for source in sources})
        show(["", "Next:", f"  {command('audit', file)}", f"  {command('run', file)}"])
        return

    from readproof.orchestrator.setup.projects import draft_for

    draft = draft_for(project, folder)
    texts = {USUAL_FILE.name: "\n".join(draft.lines) + "\n"} | draft.files
    _write({folder / name: text.encode(errors="replace") for name, text in texts.items()})
    show(map(printable, ["", f"{project} is {draft.kind}.", *(f"  {note}" for note in draft.notes)]))
    show(["", "Next:", f"  {command('doctor', file)}", f"  {command('record', file, '--task', 'NAME')}"])


def _write(contents: dict[Path, bytes]) -> None:
    if taken := [target for target in contents if target.exists() or target.is_symlink()]:
        raise InputError(f"{taken[0]} is there already; give another folder: readproof init DIR")
    for target, content in contents.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
    show(printable(f"wrote {target}") for target in contents)
