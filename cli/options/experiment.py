"""The flags of the commands that run an experiment. They are derived from the settings that `Experiment` declares."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem
from msgspec.structs import replace

from readproof.cli.console.output import warn
from readproof.cli.options.notices import announce_models
from readproof.cli.options.shared import FILE, F
from readproof.cli.options.unused import check_flags
from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import SETTINGS, Experiment, load_experiment
from readproof.orchestrator.config.settings import Setting
from readproof.orchestrator.config.toml import read_toml

USUAL_FILE = Path("experiment.toml")


def _experiment_file(context: click.Context, parameter: click.Parameter, file: Path | None) -> Path | None:
    if file and os.path.isfile(file / USUAL_FILE):  # noqa: PTH113 - it takes any word, however long
        return file / USUAL_FILE
    if file and not file.suffix and not os.path.exists(file):  # noqa: PTH110
        raise InputError(f"there is no experiment file {file}; to name a run, give --run-id")
    return file


file_argument = click.argument(
    "file", metavar="[EXPERIMENT.toml]", required=False, type=FILE, callback=_experiment_file
)
required_file_argument = click.argument("file", metavar="EXPERIMENT.toml", type=FILE, callback=_experiment_file)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print the plan, its expected cost and the worst case, and start nothing."
)


class _GroupedCommand(click.Command):
    """A command whose help lists its settings under the headings of their groups."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                title = SETTINGS[option.name].group if option.name in SETTINGS else "Options"
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def experiment_command(**helps: str) -> Callable[[Callable[..., int]], click.Command]:
    """Make a command with a flag for each setting that names it. `helps` rewords a setting for this command."""

    def decorate(function: Callable[..., int]) -> click.Command:
        own = [setting for setting in SETTINGS.values() if function.__name__ in setting.commands]

        @wraps(function)
        def checked(file: Path | None, **flags: Any) -> int:
            typed = {s.name: flags[s.name] for s in own if flags[s.name] is not None}
            check_flags(function.__name__, file, typed)
            announce_models(function.__name__, load_experiment(file, **typed), dry_run=flags.get("dry_run", False))
            return function(file=file, **flags)

        command: Callable[..., int] = checked
        for setting in reversed(own):
            command = _option(setting, helps.get(setting.name))(command)
        return click.command(cls=_GroupedCommand)(file_argument(command))

    return decorate


def only_options(*flags: str) -> Callable[[F], F]:
    """Add the named flags to a command that is not one of readproof's."""

    def decorate(function: F) -> F:
        for setting in reversed(SETTINGS.values()):
            if setting.flag in flags:
                function = _option(setting)(function)
        return function

    return decorate


def _option(setting: Setting, text: str | None = None) -> Callable[[F], F]:
    """Its value is None unless it was typed, so that the file's value stands. `Experiment` checks it, not click."""
    if setting.kind is bool:
        return click.option(f"{setting.flag}/--no-{setting.flag[2:]}", default=None, help=setting.text)
    metavar = setting.metavar or "|".join(setting.choices) or "N"
    default = f"{setting.default:g}" if isinstance(setting.default, float) else setting.default
    default = setting.unset if default is None else default

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        words = [CompletionItem(word) for word in metavar.split("|") if word.islower() and word.startswith(typed)]
        return [CompletionItem("", "file")] if setting.is_path and not words else words

    return click.option(
        setting.flag,
        type=setting.kind if setting.kind in (int, float) else str,
        metavar=metavar,
        help=text or (setting.text if default == "" else f"{setting.text}  [default: {default}]"),
        shell_complete=complete,
        multiple=setting.repeatable,
        callback=(lambda context, parameter, values: values or None) if setting.repeatable else None,
    )


def experiment_from(file: Path | None, flags: dict[str, Any], **unless_typed: object) -> Experiment:
    """Only the flags that were typed win over the file."""
    from readproof.orchestrator.config.builtin import DEFAULT

    if file is None and USUAL_FILE.is_file():
        warn(f"{USUAL_FILE} is here but was not named, so this is {DEFAULT.title} with the default settings")
    if file and not read_toml(file):
        warn(f"{file} is empty, so this is {DEFAULT.title} with the default settings")
    return load_experiment(file, **unless_typed | {name: value for name, value in flags.items() if value is not None})


def with_id(experiment: Experiment) -> Experiment:
    """The id is fixed before the work starts, so that a stop can name it."""
    from readproof.orchestrator.runner.plan import new_run_id

    return replace(experiment, run_id=new_run_id()) if experiment.run_id is None else experiment
